package worker

import (
	"context"
	"maps"
	"slices"
	"sync"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/taskmanager/task"
)

// tally turns the events of single tasks into those of the worker. After the
// first failure it says nothing more.
type tally struct {
	mu     sync.Mutex
	ctx    context.Context
	cancel context.CancelFunc
	out    func(*weirpb.Event)
	// restored is called when the last task has its state.
	restored func()

	tasks, starting, reading, fullStages int
	drained                              bool
	committed                            map[*task.Task]uint64
}

func (t *tally) begin(ctx context.Context, cancel context.CancelFunc, out func(*weirpb.Event)) {
	t.ctx, t.cancel, t.out, t.committed = ctx, cancel, out, map[*task.Task]uint64{}
}

func (t *tally) expect(tasks []*task.Task, restored func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tasks, t.starting, t.restored = len(tasks), len(tasks), restored
	for _, each := range tasks {
		if each.Plan().IsSource() {
			t.reading++
		}
	}
}

// add takes an event of one task.
func (t *tally) add(from *task.Task, event *weirpb.Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch e := event.Event.(type) {
	case *weirpb.Event_Running:
		t.starting--
		if t.starting == 0 {
			t.restored()
			t.emit(event)
		}
	case *weirpb.Event_Drained:
		t.reading--
	case *weirpb.Event_Committed:
		t.addCommitted(from, e.Committed)
	case *weirpb.Event_StageFull:
		was := t.fullStages > 0
		if e.StageFull {
			t.fullStages++
		} else {
			t.fullStages--
		}
		if was != (t.fullStages > 0) {
			t.emit(event)
		}
	default:
		t.emit(event)
	}
	// Running comes first, though a source may end before another task has its state.
	if t.starting == 0 && t.reading == 0 && !t.drained {
		t.drained = true
		t.emit(&weirpb.Event{Event: &weirpb.Event_Drained{Drained: &weirpb.Drained{}}})
	}
}

// addCommitted reports a checkpoint as committed once every task has committed it.
func (t *tally) addCommitted(from *task.Task, checkpoint uint64) {
	before, known := t.leastCommitted()
	t.committed[from] = checkpoint
	if least, ok := t.leastCommitted(); ok && (!known || least != before) {
		t.emit(&weirpb.Event{Event: &weirpb.Event_Committed{Committed: least}})
	}
}

func (t *tally) leastCommitted() (checkpoint uint64, known bool) {
	if len(t.committed) < t.tasks {
		return 0, false
	}
	return slices.Min(slices.Collect(maps.Values(t.committed))), true
}

func (t *tally) fail(failure *weirpb.Failure) {
	t.send(&weirpb.Event{Event: &weirpb.Event_Failure{Failure: failure}})
}

// send passes on an event of the whole worker.
func (t *tally) send(event *weirpb.Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.emit(event)
}

func (t *tally) emit(event *weirpb.Event) {
	if t.ctx.Err() != nil {
		return
	}
	t.out(event)
	if event.GetFailure() != nil {
		t.cancel()
	}
}
