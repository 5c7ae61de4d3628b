package task

import (
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/eventtime"
)

// meters is what other goroutines may read of a task, even while its loop is stuck in the user's code.
type meters struct {
	recordsIn, recordsOut atomic.Uint64
	// idle and backpressured are the nanoseconds that the loop has waited for input and for output.
	idle, backpressured atomic.Int64
	// atTick is the part of the statistics that the loop itself works out, at each tick.
	atTick  atomic.Pointer[weirpb.Stats_Task]
	headway headway

	mu       sync.Mutex
	counters []*counter
}

type counter struct {
	operator, name string
	gauge          bool
	value          atomic.Int64
}

// Counter returns the operator's counter or gauge of that name. Any goroutine may call it, and change the number.
func (o *Operator) Counter(name string, gauge bool) *atomic.Int64 {
	o.meters.mu.Lock()
	defer o.meters.mu.Unlock()
	name = ValidText(name)
	for _, c := range o.meters.counters {
		if c.operator == o.ID && c.name == name {
			return &c.value
		}
	}
	c := &counter{operator: o.ID, name: name, gauge: gauge}
	o.meters.counters = append(o.meters.counters, c)
	return &c.value
}

// CountIn counts records that a source has emitted.
func (o *Operator) CountIn(records int) { o.meters.recordsIn.Add(uint64(records)) }

// tick does the housekeeping of the operators and their state, and describes them.
func (t *Task) tick() {
	stats := &weirpb.Stats_Task{Held: t.lifecycle.phase == held}
	if watermark := t.outputs.progress().Watermark; watermark >= eventtime.Earliest {
		stats.WatermarkMicros = &watermark
	}
	if table := t.head().Parts.State; table != nil {
		table.Tick()
		t.timers.describe(stats)
	}
	for _, o := range t.operators {
		for _, hook := range o.Hooks.Tick {
			hook(stats)
		}
	}
	t.meters.atTick.Store(stats)
}

// describe gives the times that keyed state goes by.
func (ts *timers) describe(stats *weirpb.Stats_Task) {
	if watermark := ts.clock.Watermark; eventtime.Earliest <= watermark && watermark != eventtime.EndOfTime {
		stats.LateBeforeMicros = &watermark
	}
	if _, at, set := earliest(ts.event); set {
		stats.NextTimerMicros = &at
	}
	if wall, ok := ts.table.TTLClock(); ok {
		stats.TtlClockMicros = &wall
	}
}

// Stats describes the task. Any goroutine may call it.
func (t *Task) Stats() *weirpb.Stats_Task {
	m := t.meters
	stats := &weirpb.Stats_Task{
		Task: uint32(t.plan.Number), Subtask: uint32(t.index), Source: t.plan.IsSource(),
		RecordsIn: m.recordsIn.Load(), RecordsOut: m.recordsOut.Load(),
		Idle:          durationpb.New(time.Duration(m.idle.Load())),
		Backpressured: durationpb.New(time.Duration(m.backpressured.Load())),
		Headway:       m.headway.report(len(t.env.Troubles.List()) > 0),
	}
	if atTick := m.atTick.Load(); atTick != nil {
		proto.Merge(stats, atTick)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range m.counters {
		stats.Counters = append(stats.Counters, &weirpb.Stats_Counter{Operator: c.operator, Name: c.name, Value: c.value.Load(), Gauge: c.gauge})
	}
	return stats
}
