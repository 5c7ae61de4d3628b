package task

import (
	"errors"
	"fmt"
	"slices"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/eventtime"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/network"
)

// Input gives the records of one input to the head of a chain.
type Input interface {
	// Handle handles the records from d.Next on, until they end or the task is interrupted.
	Handle(d *network.Delivery)
	// Save adds the records from d.Next on to those in flight. Only keyed inputs are saved.
	Save(d *network.Delivery, to *weirpb.InFlight) error
	// Restore returns the saved records that belong to this subtask now.
	Restore(saved *weirpb.InFlight) (*network.Delivery, error)
}

// TableInput is an input that updates a table: see [plan.Edge.FillsTable].
type TableInput struct {
	Input int
	// Loaded says that the table's first load is in. The task sets it, and so does a restore of the table.
	Loaded bool
}

// inputs is the receiving side of a task that is no source. It takes batches from the gate and gives them to the head of the chain.
type inputs struct {
	gate *network.Gate
	// handlers has one entry for each input of the head.
	handlers []Input
	// replay holds the records that the restored checkpoint had overtaken. They come before all others.
	replay []*network.Delivery
	// loading holds the tables whose first load the task has not announced yet, by calling onLoaded.
	loading  []*TableInput
	onLoaded func(input int)
	// aligned is a barrier that has come in on every channel, and alignStart when it came in on the first.
	aligned    *weirpb.Barrier
	alignStart time.Time
	// waitsCounted is how much of the task's time under backpressure the gate knows of.
	waitsCounted time.Duration

	clock      *clock
	timers     *timers
	meters     *meters
	supervisor *supervisor
}

func newInputs(channels []plan.Channel, mailbox *Mailbox, clock *clock, timers *timers, meters *meters, supervisor *supervisor, onLoaded func(input int)) *inputs {
	inlets := make([]network.Inlet, len(channels))
	for _, c := range channels {
		inlets[c.Position] = network.Inlet{
			Channel: eventtime.Channel{Input: c.Edge.Input, Timed: c.Edge.Timed, Lineage: c.Edge.Lineage},
			// No barrier overtakes a table's updates, since a task that is loading the table would not replay them.
			Keyed: c.Edge.Routing == weirpb.Edge_KEYED && !c.Edge.FillsTable(), Table: c.Edge.FillsTable(),
		}
	}
	return &inputs{gate: network.NewGate(inlets, mailbox.Wake), onLoaded: onLoaded, clock: clock, timers: timers, meters: meters, supervisor: supervisor}
}

// handleBatch works on one batch, and reports whether there was one. With onlyTables it takes no records but the updates of tables.
func (in *inputs) handleBatch(now time.Time, onlyTables bool) bool {
	if !onlyTables && in.replayBatch() {
		return true
	}
	// A channel that waits for alignment cannot catch up in event time, so no other channel is paced by it.
	d := in.gate.Next(now, !in.gate.Aligning(), func(inlet network.Inlet) bool { return inlet.Table || !onlyTables })
	if d == nil {
		return false
	}
	if d.Next < d.Records {
		in.clock.readWall()
		in.gate.Restamp(d, in.clock.time.EarliestOnTime(), in.clock.time.OwnStamp())
		start := time.Now()
		handled := in.handle(d)
		in.gate.Observe(handled, time.Since(start)+in.newWaits())
	}
	if d.Next == d.Records {
		in.release(d, now)
	}
	return true
}

// newWaits returns how long the task has waited for what comes after it, since the last call. That counts toward
// the time of its records. Otherwise a quick task before a slow one would queue minutes of work ahead of each barrier.
func (in *inputs) newWaits() time.Duration {
	before := in.waitsCounted
	in.waitsCounted = time.Duration(in.meters.backpressured.Load())
	return in.waitsCounted - before
}

func (in *inputs) replaying() bool { return len(in.replay) > 0 }

// replayBatch works on the records that were restored in flight, and reports whether there were any.
func (in *inputs) replayBatch() bool {
	if !in.replaying() {
		return false
	}
	d := in.replay[0]
	in.handle(d)
	if d.Next == d.Records {
		in.replay = slices.Delete(in.replay, 0, 1)
		in.advanceTime()
	}
	return true
}

func (in *inputs) handle(d *network.Delivery) (handled int) {
	if !d.Timed {
		in.clock.stampOwnOutput()
	}
	first := d.Next
	in.handlers[d.Input].Handle(d)
	in.meters.recordsIn.Add(uint64(d.Next - first))
	return d.Next - first
}

// releaseEmptyBatches takes the batches that have no records to handle. That needs no
// credit and emits nothing, so it lets a barrier reach a task that is blocked.
func (in *inputs) releaseEmptyBatches(now time.Time) {
	for in.aligned == nil {
		d := in.gate.Next(now, false, func(network.Inlet) bool { return false })
		if d == nil {
			return
		}
		in.release(d, now)
	}
}

// release takes in the progress and the barrier that follow a batch's records.
func (in *inputs) release(d *network.Delivery, now time.Time) {
	if d.Barrier != nil && !in.gate.Aligning() {
		in.alignStart = now
	}
	aligned, err := in.gate.Release(d, now)
	in.supervisor.check(err)
	in.aligned = aligned
	in.announceLoads()
	in.advanceTime()
}

// advanceTime moves event time toward where the channels are. It stands still during the replay, whose records are older.
func (in *inputs) advanceTime() {
	if !in.replaying() {
		in.clock.time.FollowInputs(in.gate.Time())
		in.timers.catchUp()
	}
}

func (in *inputs) announceLoads() {
	for _, table := range in.loading {
		table.Loaded = table.Loaded || in.gate.Time().Loaded(table.Input)
		if table.Loaded {
			in.onLoaded(table.Input)
		}
	}
	in.loading = slices.DeleteFunc(in.loading, func(table *TableInput) bool { return table.Loaded })
}

// takeBarrier returns the barrier that has come in on every channel, or nil. An overdue barrier may overtake the records before it.
func (in *inputs) takeBarrier(now time.Time, overdue bool) *arrival {
	if barrier := in.aligned; barrier != nil {
		in.aligned = nil
		return &arrival{Barrier: barrier, first: in.alignStart}
	}
	if !overdue {
		return nil
	}
	if !in.gate.Aligning() {
		in.alignStart = now
	}
	barrier, overtaken, err := in.gate.Overtake()
	in.supervisor.check(err)
	if barrier == nil {
		return nil
	}
	return &arrival{Barrier: barrier, first: in.alignStart, overtaken: overtaken}
}

// saveInFlight returns the records that a barrier has overtaken, now or before the restore, and that the task has yet to handle.
func (in *inputs) saveInFlight(overtaken []*network.Delivery) []*weirpb.InFlight {
	// The batches stay queued while time moves on, so only their saved copies get a real timestamp now.
	earliest := in.clock.time.EarliestOnTime()
	for _, d := range overtaken {
		in.gate.Restamp(d, earliest, eventtime.Unstamped)
	}
	var saved []*weirpb.InFlight
	for _, d := range slices.Concat(in.replay, overtaken) {
		if d.Next == d.Records {
			continue
		}
		if len(saved) == 0 || saved[len(saved)-1].Input != uint32(d.Input) {
			saved = append(saved, &weirpb.InFlight{Input: uint32(d.Input)})
		}
		in.supervisor.check(in.handlers[d.Input].Save(d, saved[len(saved)-1]))
	}
	for _, input := range saved {
		for i, at := range input.Times {
			if at == eventtime.Unstamped {
				input.Times[i] = earliest
			}
		}
	}
	return saved
}

var errNoSuchInput = errors.New("the checkpoint holds records on their way to an input that this version of the operator lacks")

// restoreInFlight queues this subtask's share of some saved records for the replay.
func (in *inputs) restoreInFlight(saved *weirpb.InFlight) error {
	if int(saved.Input) >= len(in.handlers) {
		return errNoSuchInput
	}
	d, err := in.handlers[saved.Input].Restore(saved)
	if err != nil {
		return fmt.Errorf("restore the records that were in flight: %w", err)
	}
	if d.Records > 0 {
		d.Input = int(saved.Input)
		in.replay = append(in.replay, d)
	}
	return nil
}
