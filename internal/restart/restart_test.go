package restart

import (
	"slices"
	"strings"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
)

func TestThePolicyCountsStrikes(t *testing.T) {
	const checkpoint = -1
	for name, c := range map[string]struct {
		policy *weirpb.RestartPolicy
		// events holds the minute of each strike, and checkpoints. Only the last strike fails the job.
		events []int
	}{
		"by default":          {nil, []int{0, 1, checkpoint, 2, 3, 900}},
		"with one attempt":    {&weirpb.RestartPolicy{Attempts: 1}, []int{0}},
		"across checkpoints":  {&weirpb.RestartPolicy{Attempts: 3, WithinMicros: time.Hour.Microseconds()}, []int{0, checkpoint, 1, checkpoint, 2}},
		"as old strikes fade": {&weirpb.RestartPolicy{Attempts: 3, WithinMicros: time.Hour.Microseconds()}, []int{0, 30, 60, 90, 91}},
	} {
		r := &weirpb.JobRecord{Failures: []*weirpb.Incident{{Failure: &weirpb.Failure{Kind: weirpb.Failure_JOB}}}}
		for i, minute := range c.events {
			if minute == checkpoint {
				Checkpointed(r, nil, time.Time{})
			} else if fails := Strike(r, c.policy, time.Unix(int64(minute)*60, 0)); fails != (i == len(c.events)-1) {
				t.Errorf("%s: the strike at minute %d gave %v", name, minute, fails)
			}
		}
	}
}

func failureOn(hash, occurrence uint64, hasStream bool) *weirpb.Failure {
	return &weirpb.Failure{
		Kind: weirpb.Failure_JOB, Skip: "op@1", HasStream: hasStream,
		Suspect: &weirpb.Suspect{Operator: "op", Hash: hash, Occurrence: occurrence, Position: "op@1"},
	}
}

func TestASuspectLastsFromItsFirstFailureUntilACheckpointClearsIt(t *testing.T) {
	r := &weirpb.JobRecord{}
	if Replay(r, failureOn(1, 0, false)) || len(r.Suspects) != 1 {
		t.Fatalf("a record that nobody has given up must be watched, and not replayed: %v", r)
	}
	r.Skip = []string{"op@1"}
	if !Replay(r, failureOn(1, 2, false)) || len(r.Suspects) != 1 || r.Suspects[0].Occurrence != 2 {
		t.Fatalf("the occurrence must replace the bare hash: %v", r)
	}
	if Replay(r, failureOn(1, 2, true)) {
		t.Fatal("a failure that tells nothing new was replayed")
	}
	Checkpointed(r, []*weirpb.Ack{{}}, time.Time{})
	if len(r.Suspects) != 1 {
		t.Fatal("a checkpoint from before the record cleared it")
	}
	Checkpointed(r, []*weirpb.Ack{{Cleared: []*weirpb.Suspect{failureOn(1, 2, false).Suspect}, SetAsideCount: 1, SetAside: []string{"it"}}}, time.Time{})
	if len(r.Suspects) != 0 || r.SetAsideTotal != 1 || r.SetAside[0].Description != "it" {
		t.Fatalf("after the record was set aside: %v", r)
	}
}

func TestFailuresOnRecordsThatTheJobDoesNotGetPastAreLimited(t *testing.T) {
	differing := func(i uint64) *weirpb.Failure { return failureOn(i, 0, true) }
	for name, c := range map[string]struct {
		failure func(i uint64) *weirpb.Failure
		// Each attempt takes two checkpoints so far apart, and the second clears the suspects if clears is set.
		apart         time.Duration
		clears, fails bool
	}{
		"a record that differs":          {failure: differing, apart: time.Second, fails: true},
		"one whose suspects expire":      {failure: differing, apart: 2 * time.Minute, clears: true, fails: true},
		"one that repeats for a while":   {failure: func(i uint64) *weirpb.Failure { return failureOn(i/2, i%2, true) }, fails: true},
		"one that may not be set aside":  {failure: func(uint64) *weirpb.Failure { return failureOn(1, 1, false) }, fails: true},
		"one that fails a pure function": {failure: func(uint64) *weirpb.Failure { return &weirpb.Failure{Kind: weirpb.Failure_JOB, Skip: "op@1"} }, fails: true},
		"records that are set aside":     {failure: func(i uint64) *weirpb.Failure { return failureOn(i/2, i%2, true) }, clears: true},
		"rare failures":                  {failure: differing, apart: calmPeriod},
	} {
		r, now, failed := &weirpb.JobRecord{}, time.Unix(0, 0), false
		for i := uint64(0); i < 2*maxRecordFailures && !failed; i++ {
			Checkpointed(r, nil, now)
			now = now.Add(c.apart)
			ack := &weirpb.Ack{}
			if c.clears {
				ack.Cleared = slices.Clone(r.Suspects)
			}
			Checkpointed(r, []*weirpb.Ack{ack}, now)
			failure := c.failure(i)
			failed = !Replay(r, failure) && failure.Kind == weirpb.Failure_FATAL && strings.Contains(failure.Message, "differs on every replay")
		}
		if failed != c.fails || len(r.Suspects) > keptSuspects {
			t.Errorf("%s: the job failed: %v, with %d suspects", name, failed, len(r.Suspects))
		}
	}
}
