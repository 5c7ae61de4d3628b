package lifecycle

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/internal/survivor"
	"github.com/weirstream/weir/internal/trouble"
)

const (
	// planTimeout is how long a started process has to make its plan.
	planTimeout = 20 * time.Second
	// maxPlanSize keeps a record, which may hold three plans, within what etcd accepts.
	maxPlanSize = 192 << 10
)

// A worker is one process of an attempt.
type worker struct {
	id       uint64
	index    int // among the attempt's workers
	attempt  *attempt
	host     *host
	subtasks []uint32

	// survivor is what is known of the worker while its attempt is in phaseAdopting. It is nil until the worker is reported.
	survivor *weirpb.Survivor

	started  bool
	pid      int64
	ready    *weirpb.Ready
	heard    time.Time
	stats    *weirpb.Stats
	reported time.Time
	// following is its latest report as a follower.
	following *weirpb.Following
	// troubles are those in stats, with the TaskManager filled in.
	troubles []*weirpb.Trouble
	// Rates are measured from earlier to stats. earlier is one to two rate windows older than stats, and
	// recent is the report that will replace it.
	earlier, recent *weirpb.Stats
}

const rateWindow = 2 * time.Second

func (w *worker) takeStats(stats *weirpb.Stats) {
	if w.recent == nil {
		w.earlier, w.recent = stats, stats
	} else if stats.GetUptime().AsDuration()-w.recent.GetUptime().AsDuration() >= rateWindow {
		w.earlier, w.recent = w.recent, stats
	}
	w.stats, w.reported = stats, w.heard
	w.troubles = nil
	for _, t := range trouble.In(stats) {
		w.troubles = append(w.troubles, &weirpb.Trouble{
			Kind: t.Kind, Taskmanager: w.host.Id, Operator: clip(t.Operator),
			Action: clip(t.Action), Position: clip(t.Position), Error: clip(t.Error), Remedy: clip(t.Remedy), Age: t.Age,
		})
	}
}

func (w *worker) observe(report *weirpb.Report) {
	w.heard = w.host.heard
	if w.survivor != nil {
		survivor.Update(w.survivor, report)
	}
	switch r := report.Report.(type) {
	case *weirpb.Report_Started:
		w.started, w.pid = true, r.Started.Pid
	case *weirpb.Report_Exited:
		w.exited(r.Exited)
	case *weirpb.Report_Event:
		w.observeEvent(r.Event)
	}
}

func (w *worker) observeEvent(event *weirpb.Event) {
	a := w.attempt
	switch e := event.Event.(type) {
	case *weirpb.Event_Ready:
		if err := a.acceptPlan(e.Ready); err != nil {
			w.fail(ownFault, &weirpb.Failure{Kind: weirpb.Failure_FATAL, Message: err.Error()})
			return
		}
		if err := w.checkAddress(e.Ready.Address); err != nil {
			// This is not fatal, because the other worker may have just died and left its port to this one.
			w.fail(ownFault, &weirpb.Failure{Kind: weirpb.Failure_JOB, Message: err.Error()})
			return
		}
		w.ready = e.Ready
		if !slices.ContainsFunc(a.workers, func(other *worker) bool { return other.ready == nil }) {
			a.enter(phaseReady)
		}
	case *weirpb.Event_Stats:
		w.takeStats(e.Stats)
	case *weirpb.Event_Following:
		w.takeFollowing(e.Following)
	case *weirpb.Event_Failure:
		w.failed(e.Failure)
	default:
		if !a.wasDeployed() {
			return
		}
		a.coordinator.Observe(w.index, event)
		if a.in(phaseRestoring) && a.coordinator.Running() {
			a.enter(phaseRunning)
		}
	}
}

// failed handles a failure that the worker has reported itself.
func (w *worker) failed(cause *weirpb.Failure) {
	switch {
	case cause.Kind == weirpb.Failure_PEER:
		w.loseLink(cause)
	case cause.Host:
		w.failOnHost(cause)
	default:
		w.fail(ownFault, cause)
	}
}

// checkAddress refuses an address that another worker of the attempt already has. A worker runs the
// subtasks that have its address, so both would run the same ones.
func (w *worker) checkAddress(address string) error {
	for _, other := range w.attempt.workers {
		if other.ready != nil && other.ready.Address == address {
			return fmt.Errorf("the workers on TaskManagers %s and %s both have the address %s: give each TaskManager a --host at which the others reach it",
				other.host.Id, w.host.Id, address)
		}
	}
	return nil
}

func (a *attempt) acceptPlan(ready *weirpb.Ready) error {
	switch {
	case ready.Protocol != weirpb.Protocol:
		return fmt.Errorf("the job speaks protocol %d and the cluster %d: build it with the cluster's release of Weir", ready.Protocol, weirpb.Protocol)
	case a.plan != nil && !proto.Equal(a.plan.Proto, ready.Plan):
		return fmt.Errorf("the job made another plan than before: its graph must depend on its arguments alone")
	case a.plan == nil && proto.Size(ready.Plan) > maxPlanSize:
		return fmt.Errorf("the job's plan, with its schemas, is over the limit of %d KiB", maxPlanSize>>10)
	case a.plan != nil:
		return nil
	}
	compiled := plan.Compile(ready.Plan)
	if len(compiled.Operators) == 0 {
		return fmt.Errorf("the job has no operators")
	}
	a.plan = compiled
	return nil
}

func (w *worker) exited(e *weirpb.Exited) {
	failure := &weirpb.Failure{Kind: weirpb.Failure_JOB, Message: "the worker crashed (" + e.Reason + ")"}
	switch {
	case e.NotExecutable:
		w.cannotExecute(e.Reason)
		return
	case e.CrowdedOut:
		w.crowdedOut()
		return
	case e.Retryable:
		w.blameHost(e.Reason)
		failure = w.host.couldNotRun(e.Reason)
	case w.host.leaving:
		failure = &weirpb.Failure{Kind: weirpb.Failure_PEER, Message: "TaskManager " + w.host.Id + " shut down"}
	case w.attempt.plan == nil:
		failure.Message = "the program ended without making a plan (" + e.Reason + "): check its arguments, and that its main calls stream.Main"
	}
	if words := lastWords(e.Stderr); words != "" && failure.Kind == weirpb.Failure_JOB {
		failure.Message += "\n" + words
	}
	w.fail(ownFault, failure)
}

// lastWords picks what explains an exit from a worker's stderr, without any stack trace.
func lastWords(stderr string) string {
	const maxLines = 20
	stderr, _, _ = strings.Cut(stderr, "\ngoroutine ")
	lines := strings.Split(strings.TrimSpace(stderr), "\n")
	for _, line := range lines {
		if strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ") {
			return line
		}
	}
	return strings.Join(lines[max(0, len(lines)-maxLines):], "\n")
}

func (w *worker) checkSilence(quiet time.Duration) {
	switch a := w.attempt; {
	case (a.wasDeployed() || w.isFollower()) && quiet >= weirpb.SilenceLimit:
		w.fail(lostMachine, &weirpb.Failure{Kind: weirpb.Failure_PEER, Message: "the worker was silent for " + weirpb.SilenceLimit.String()})
	case !w.started || w.ready != nil || quiet < planTimeout:
	case a.plan == nil:
		w.fail(ownFault, &weirpb.Failure{Kind: weirpb.Failure_FATAL, Message: "the program made no plan in " + planTimeout.String() + ": check that its main calls stream.Main"})
	default:
		w.fail(lostMachine, &weirpb.Failure{Kind: weirpb.Failure_PEER, Message: "the worker did not start in " + planTimeout.String()})
	}
}
