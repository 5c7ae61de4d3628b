package task

import (
	"slices"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/network"
)

// Input gives the records of one input to the head of a chain.
type Input interface {
	// Handle handles records from d.Next on, until they end or the task is interrupted.
	Handle(d *network.Delivery)
	// Save adds the records from d.Next on to those in flight. Only keyed inputs are saved.
	Save(d *network.Delivery, to *weirpb.InFlight) error
	// Load returns the saved records that are this subtask's now.
	Load(saved *weirpb.InFlight) (*network.Delivery, error)
}

// inputs is the receiving side of a task that is no source.
type inputs struct {
	all []Input
	// replay holds the records that the restored checkpoint overtook. They come before all others.
	replay []*network.Delivery
	// loading holds the broadcast tables whose first load is not in.
	loading []*Load
	// aligned is a barrier that has passed on every channel, and alignStart when it passed on the first.
	aligned    *weirpb.Barrier
	alignStart time.Time
}

// SetInput gives the head of the chain one of its inputs.
func (t *Task) SetInput(index int, input Input) {
	for len(t.inputs.all) <= index {
		t.inputs.all = append(t.inputs.all, nil)
	}
	t.inputs.all[index] = input
}

// takeInput works on one batch, and reports whether there was one.
func (t *Task) takeInput(now time.Time) bool {
	if !t.inputs.waitsForLoad() && t.replay() {
		return true
	}
	// A channel that waits for alignment cannot catch up, so none waits for it.
	d := t.Gate.Next(now, !t.Gate.Aligning(), t.inputs.wanted)
	if d == nil {
		return false
	}
	if d.Next < d.Records {
		t.Gate.Restamp(d, t.EarliestOnTime(), t.ownStamp())
		start := time.Now()
		handled := t.handle(d)
		t.Gate.Observe(handled, time.Since(start))
	}
	if d.Next == d.Records {
		t.release(d, now)
	}
	return true
}

// replay works on the records that were restored in flight, and reports whether there were any.
func (t *Task) replay() bool {
	if len(t.inputs.replay) == 0 {
		return false
	}
	d := t.inputs.replay[0]
	if t.handle(d); d.Next == d.Records {
		t.inputs.replay = slices.Delete(t.inputs.replay, 0, 1)
		t.followInputs()
	}
	return true
}

func (t *Task) handle(d *network.Delivery) int {
	if !d.Timed {
		t.StampWithProgress()
	}
	first := d.Next
	t.inputs.all[d.Input].Handle(d)
	t.CountIn(d.Next - first)
	return d.Next - first
}

// releaseEmpty takes the batches that have no records to handle. That needs no
// credit and emits nothing, so a barrier passes a task that is blocked.
func (t *Task) releaseEmpty(now time.Time) {
	for t.inputs.aligned == nil {
		d := t.Gate.Next(now, false, func(network.Inlet) bool { return false })
		if d == nil {
			return
		}
		t.release(d, now)
	}
}

func (t *Task) release(d *network.Delivery, now time.Time) {
	if d.Barrier != nil && !t.Gate.Aligning() {
		t.inputs.alignStart = now
	}
	barrier, err := t.Gate.Release(d, now)
	if err != nil {
		t.fail(err)
	}
	t.inputs.aligned = barrier
	t.checkLoads()
	t.followInputs()
}

// saveInFlight returns the records that a barrier has passed and the task has yet to handle.
func (t *Task) saveInFlight(overtaken []*network.Delivery) []*weirpb.InFlight {
	// The batches stay queued while time moves on, so only their saved copies get a stamp now.
	for _, d := range overtaken {
		t.Gate.Restamp(d, t.EarliestOnTime(), network.Unstamped)
	}
	var saved []*weirpb.InFlight
	for _, d := range slices.Concat(t.inputs.replay, overtaken) {
		if d.Next == d.Records {
			continue
		}
		if len(saved) == 0 || saved[len(saved)-1].Input != uint32(d.Input) {
			saved = append(saved, &weirpb.InFlight{Input: uint32(d.Input)})
		}
		if err := t.inputs.all[d.Input].Save(d, saved[len(saved)-1]); err != nil {
			t.fail(err)
		}
	}
	for _, input := range saved {
		for i, at := range input.Times {
			if at == network.Unstamped {
				input.Times[i] = t.EarliestOnTime()
			}
		}
	}
	return saved
}
