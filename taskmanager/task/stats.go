package task

import (
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/state"
)

// meters is what other goroutines may read of a task, even while it is stuck in the user's code.
type meters struct {
	recordsIn, recordsOut atomic.Uint64
	idle, backpressured   atomic.Int64
	// remarks is the part of the statistics that the task itself works out, at each tick.
	remarks atomic.Pointer[weirpb.Stats_Task]
	files   atomic.Pointer[[]*weirpb.File]
	headway headway
	// uploaded is the size of the state that the latest checkpoint uploaded.
	uploaded atomic.Int64

	mu       sync.Mutex
	counters []*counter
}

type counter struct {
	operator, name string
	gauge          bool
	value          atomic.Int64
}

// Counter returns the operator's number of that name, which any goroutine may change.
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

// CountIn counts records that entered the chain.
func (t *Task) CountIn(records int) { t.meters.recordsIn.Add(uint64(records)) }

func (t *Task) tick() {
	if t.stopped {
		return
	}
	remarks := &weirpb.Stats_Task{Held: t.held()}
	if watermark := t.progress().Watermark; watermark >= MinTime {
		remarks.WatermarkMicros = &watermark
	}
	for _, o := range t.operators {
		if o.Table != nil {
			o.Table.Tick()
			t.describeClocks(o.Table, remarks)
		}
		for _, hook := range o.OnTick {
			hook(remarks)
		}
	}
	t.meters.remarks.Store(remarks)
}

// describeClocks tells the times that keyed state goes by.
func (t *Task) describeClocks(table *state.Table, remarks *weirpb.Stats_Task) {
	if watermark := t.Clock.Watermark; MinTime <= watermark && watermark != EndOfTime {
		remarks.LateBeforeMicros = &watermark
	}
	if _, at, ok := earliest(t.time.eventTimers); ok {
		remarks.NextTimerMicros = &at
	}
	if wall, ok := table.TTLClock(); ok {
		remarks.TtlClockMicros = &wall
	}
}

// Stats describes the task.
func (t *Task) Stats() *weirpb.Stats_Task {
	stats := &weirpb.Stats_Task{
		Task: uint32(t.Number), Subtask: uint32(t.Index), Source: t.IsSource(),
		RecordsIn: t.meters.recordsIn.Load(), RecordsOut: t.meters.recordsOut.Load(),
		Idle:          durationpb.New(time.Duration(t.meters.idle.Load())),
		Backpressured: durationpb.New(time.Duration(t.meters.backpressured.Load())),
		Headway:       t.reportHeadway(),
	}
	if remarks := t.meters.remarks.Load(); remarks != nil {
		proto.Merge(stats, remarks)
	}
	t.meters.mu.Lock()
	defer t.meters.mu.Unlock()
	for _, c := range t.meters.counters {
		stats.Counters = append(stats.Counters, &weirpb.Stats_Counter{Operator: c.operator, Name: c.name, Value: c.value.Load(), Gauge: c.gauge})
	}
	return stats
}

// IsSource reports whether the chain starts with a source.
func (t *Task) IsSource() bool { return t.Gate == nil }

// Entries returns the number of live entries in each keyed state, by "operator/state".
// Call it on the task's goroutine.
func (o *Operator) Entries() map[string]int {
	entries := map[string]int{}
	if o.Table != nil {
		for name, n := range o.Table.Entries() {
			entries[o.ID+"/"+name] = n
		}
	}
	return entries
}
