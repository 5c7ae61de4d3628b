package simulation

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	weirpb "github.com/weirstream/weir/api/proto"
)

// A blockage is where a worker's user code hangs. It lasts as long as the worker.
type blockage string

const (
	inOpen    blockage = "open"    // It never runs.
	inHandler blockage = "handler" // It passes no barrier.
	inCalls   blockage = "calls"   // It passes only periodic barriers, which overtake its backlog.
	inCommit  blockage = "commit"  // It commits nothing.
)

var blockages = []blockage{inOpen, inHandler, inCalls, inCommit}

// blockageOf returns where every worker of a version hangs, which is its argument "blocks-in-PLACE".
func blockageOf(args []string) blockage {
	for _, b := range blockages {
		if slices.Contains(args, "blocks-in-"+string(b)) {
			return b
		}
	}
	return ""
}

func (w *worker) holdsUp(barrier *weirpb.Barrier) bool {
	return w.blocked == inHandler || w.blocked == inCalls && barrier.Kind != weirpb.Barrier_PERIODIC
}

// stats reports headway while the worker restores, as if its state were large.
func (w *worker) stats() *weirpb.Stats {
	task := &weirpb.Stats_Task{}
	if w.parts == nil && w.blocked != inOpen {
		task.Headway = new(uint64(0))
	}
	return &weirpb.Stats{Tasks: []*weirpb.Stats_Task{task}}
}

// patience is often short in a seed, so that waits run out in the midst of other faults.
func (w *world) patience() *durationpb.Duration {
	if w.chance(2) {
		return durationpb.New(time.Second + w.upTo(4*time.Second))
	}
	return nil
}

// blocked reports whether only an operator can get a job going again.
func (w *world) blocked(r *weirpb.JobRecord) bool {
	return slices.ContainsFunc(w.workers(), func(worker *worker) bool { return worker.blocked != "" && worker.job == w.jobs[r.Run] })
}

// tallyWaits counts the waits that a change of a record has ended.
func (w *world) tallyWaits(before, after *weirpb.JobRecord) {
	if after.GetOperation().GetUpgrade().GetOverdue() && !before.GetOperation().GetUpgrade().GetOverdue() {
		w.tally["upgrade overdue"]++
	}
	if after.GetOperation().GetTrial().GetRescale() && !before.GetOperation().GetTrial().GetRescale() {
		w.tally["rescale overdue"]++
	}
}
