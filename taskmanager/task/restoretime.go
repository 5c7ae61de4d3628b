package task

import (
	"iter"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/network"
	"github.com/weirstream/weir/state"
)

// restoredWatermarks yields the watermarks that the restore gives to all subtasks of this task, and of the
// tasks that its timestamps reach. Each comes with its operator, as the snapshot describes that.
func (t *Task) restoredWatermarks() iter.Seq2[*weirpb.Operator, int64] {
	return func(yield func(*weirpb.Operator, int64) bool) {
		reached := map[string]bool{}
		for _, operator := range t.Graph.Plan.Operators {
			reached[operator.Id] = int(operator.Task) == t.Number || slices.ContainsFunc(t.Graph.Plan.Edges, func(e *weirpb.Edge) bool {
				return e.To == operator.Id && e.Timed && reached[e.From]
			})
			if !reached[operator.Id] {
				continue
			}
			stored, subtasks := t.Restore.Snapshot.Operator(operator.Id)
			from := state.Source{Operator: stored, RewindTo: t.Restore.RewindTo}
			for _, saved := range subtasks {
				for _, mark := range saved.GetKeyed().GetWatermarks() {
					if !yield(stored, from.Watermark(mark.Micros)) {
						return
					}
				}
			}
		}
	}
}

// highestRestoredWatermark leaves out operators whose time has run out, since they pass no such watermark on.
func (t *Task) highestRestoredWatermark() int64 {
	highest := int64(network.NoWatermark)
	for _, watermark := range t.restoredWatermarks() {
		if watermark != EndOfTime {
			highest = max(highest, watermark)
		}
	}
	return highest
}

// FurthestDownstream returns the operator that had come furthest in event time, of those that
// the task's timestamps reach and that have acted on their watermark. It is for use while the task restores and opens.
func (t *Task) FurthestDownstream() (id string, watermark int64) {
	watermark = network.NoWatermark
	for operator, restored := range t.restoredWatermarks() {
		if restored > watermark && plan.UsesEventTime(operator) {
			id, watermark = operator.Id, restored
		}
	}
	return id, watermark
}
