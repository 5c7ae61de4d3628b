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

	tasks, starting, reading, fullStages int
	committed                            map[*task.Task]uint64
	announced                            *uint64
}

func (t *tally) begin(ctx context.Context, cancel context.CancelFunc, out func(*weirpb.Event)) {
	t.ctx, t.cancel, t.out, t.committed = ctx, cancel, out, map[*task.Task]uint64{}
}

func (t *tally) expect(tasks []*task.Task) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tasks, t.starting = len(tasks), len(tasks)
	for _, each := range tasks {
		if each.IsSource() {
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
		if t.starting--; t.starting > 0 {
			return
		}
	case *weirpb.Event_Drained:
		// Running comes first, though a source may end before another task has its state.
		t.reading--
		event = nil
	case *weirpb.Event_Committed:
		if t.committed[from] = e.Committed; len(t.committed) < t.tasks {
			return
		}
		least := slices.Min(slices.Collect(maps.Values(t.committed)))
		if t.announced != nil && *t.announced == least {
			return
		}
		t.announced, event = &least, &weirpb.Event{Event: &weirpb.Event_Committed{Committed: least}}
	case *weirpb.Event_StageFull:
		was := t.fullStages > 0
		if t.fullStages--; e.StageFull {
			t.fullStages += 2
		}
		if was == (t.fullStages > 0) {
			return
		}
	}
	if event != nil {
		t.emit(event)
	}
	if t.starting == 0 && t.reading == 0 {
		t.reading = -1
		t.emit(&weirpb.Event{Event: &weirpb.Event_Drained{Drained: &weirpb.Drained{}}})
	}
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
