package source

import (
	"strings"

	"github.com/zeebo/xxh3"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/eventtime"
	"github.com/weirstream/weir/taskmanager/task"
)

// owns reports whether this subtask reads a split. Splits that differ only in their index go to the subtasks in turn.
func (d *driver[T, P]) owns(id eventtime.SplitID) bool {
	if d.alone {
		id = eventtime.SplitID{Name: d.op.ID}
	}
	return (xxh3.HashString(id.Name)>>32+uint64(id.Index))%uint64(d.op.Place.Parallelism) == uint64(d.op.Place.Index)
}

// countSplits tells the JobManager how far this subtask's work could be spread.
func (d *driver[T, P]) countSplits(stats *weirpb.Stats_Task) {
	open, queued := d.rules.Unfinished()
	stats.SplitsWaiting = queued > 0
	switch {
	case d.alone:
		stats.Splits = new(uint32(min(open+queued, 1)))
	case !d.Reader.Elastic:
		stats.Splits = new(uint32(open + queued))
	}
}

// lanePrefix starts the name of a split's lane. Checkpoints store it.
const lanePrefix = "split "

// Lane implements [task.Lanes].
func (d *driver[T, P]) Lane() task.Lane {
	if d.current == nil {
		return task.Lane{}
	}
	return task.Lane{Name: lanePrefix + d.current.ID.Name, Index: uint32(d.current.ID.Index)}
}

// OwnsLane implements [task.Lanes].
func (d *driver[T, P]) OwnsLane(lane task.Lane) bool {
	return d.owns(eventtime.SplitID{Name: strings.TrimPrefix(lane.Name, lanePrefix), Index: int(lane.Index)})
}
