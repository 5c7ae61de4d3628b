package lifecycle

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	weirpb "github.com/weirstream/weir/api/proto"
)

// A phaseRig is a leader with two TaskManagers, and one job with a worker on each. Its clock stands still.
type phaseRig struct {
	cluster *Cluster
	attempt *attempt
}

func newPhaseRig() phaseRig {
	spec := &weirpb.JobSpec{Program: &weirpb.Program{}, Parallelism: 2, CheckpointInterval: durationpb.New(time.Hour)}
	record := &weirpb.JobRecord{Name: "job", Run: "run", State: weirpb.JobState_PENDING, Spec: spec}
	c := New(Config{Term: 1, Now: func() time.Time { return time.Unix(1000, 0) }}, []*weirpb.JobRecord{record})
	c.Join(&weirpb.Register{Id: "a", Slots: 1})
	c.Join(&weirpb.Register{Id: "b", Slots: 1})
	j := c.jobs[0]
	c.Done(j.chores[auditing].id, nil, nil)
	return phaseRig{c, j.attempt}
}

// says returns a step in which a worker sends an event.
func says(worker int, event *weirpb.Event) func(phaseRig) {
	return func(r phaseRig) {
		w := r.attempt.workers[worker]
		r.cluster.Report(w.host.session, &weirpb.Report{Worker: w.id, Report: &weirpb.Report_Event{Event: event}})
	}
}

func TestAnAttemptOnlyMovesForwardThroughItsPhases(t *testing.T) {
	ready := func(address string) *weirpb.Event {
		plan := &weirpb.Plan{Operators: []*weirpb.Operator{{Id: "op"}}}
		return &weirpb.Event{Event: &weirpb.Event_Ready{Ready: &weirpb.Ready{Protocol: weirpb.Protocol, Plan: plan, Address: address}}}
	}
	failure := func(kind weirpb.Failure_Kind) *weirpb.Event {
		return &weirpb.Event{Event: &weirpb.Event_Failure{Failure: &weirpb.Failure{Kind: kind}}}
	}
	running := &weirpb.Event{Event: &weirpb.Event_Running{Running: &weirpb.Running{}}}
	written := func(r phaseRig) { r.cluster.Written(r.cluster.journal.fence.Next()) }
	loseTaskManager := func(r phaseRig) { r.cluster.Disconnected(r.attempt.workers[0].host.session) }
	rescale := func(r phaseRig) {
		if err := r.cluster.Rescale("job", 2, nil, nil); err != nil {
			t.Error(err)
		}
	}
	type step struct {
		do   func(phaseRig)
		want phase
	}
	for name, steps := range map[string][]step{
		"a clean start": {
			{says(0, ready("a")), phaseStarting},
			{says(1, ready("b")), phaseNumbered},
			{written, phaseRestoring},
			{says(0, running), phaseRestoring},
			{says(1, running), phaseRunning},
		},
		"ready workers wait for an earlier write": {
			{rescale, phaseStarting},
			{says(0, ready("a")), phaseStarting},
			{says(1, ready("b")), phaseReady},
			{written, phaseNumbered},
		},
		"a failure before the number is durable": {
			{says(0, ready("a")), phaseStarting},
			{says(1, ready("b")), phaseNumbered},
			{says(1, failure(weirpb.Failure_JOB)), phaseFailed},
			{written, phaseDismissed},
			{loseTaskManager, phaseDismissed},
		},
		"a broken link waits to be explained": {
			{says(0, ready("a")), phaseStarting},
			{says(1, ready("b")), phaseNumbered},
			{written, phaseRestoring},
			{says(0, running), phaseRestoring},
			{says(0, failure(weirpb.Failure_PEER)), phaseFailed},
			{says(1, running), phaseFailed},
			{says(1, failure(weirpb.Failure_JOB)), phaseDismissed},
		},
	} {
		r := newPhaseRig()
		for i, s := range steps {
			s.do(r)
			if r.attempt.phase != s.want {
				t.Fatalf("%s: after step %d the attempt is in phase %d, want %d", name, i+1, r.attempt.phase, s.want)
			}
		}
	}
}
