package exchange

import (
	"fmt"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/internal/keygroup"
	"github.com/weirstream/weir/network"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/taskmanager/guard"
	"github.com/weirstream/weir/taskmanager/task"
)

// Grouper returns the function that gives a record's key group.
func Grouper[K comparable, T any](key func(T) K, c *codec.Key[K]) func(T) uint16 {
	return func(record T) uint16 {
		k := key(record)
		if word, ok := c.Word(k); ok {
			return keygroup.OfWord(word)
		}
		return c.Group(k)
	}
}

// Keyed is what all the inputs of a keyed operator share: its keyed state, and the current key.
type Keyed[K comparable] struct {
	Keys  *state.Keys[K]
	Codec *codec.Key[K]

	op     *task.Operator
	sample keySample[K]
}

// NewKeyed gives an operator an empty table of keyed state.
func NewKeyed[K comparable](op *task.Operator, c *codec.Key[K]) *Keyed[K] {
	op.Parts.State = state.NewTable(op.Place.Groups(), op.Clock, op.Fail)
	k := &Keyed[K]{Keys: state.NewKeys(op.Parts.State, c), Codec: c, op: op}
	op.Parts.Lanes, op.Parts.Where, op.Parts.Key = k, k.where, k.keepKey
	op.Hooks.Tick = append(op.Hooks.Tick, k.sample.report)
	return k
}

func (k *Keyed[K]) where() string {
	if !k.Keys.Selected() {
		return ""
	}
	return "key " + DescribeKey(k.Keys.Current())
}

func (k *Keyed[K]) keepKey() (describe func() string) {
	if !k.Keys.Selected() {
		return nil
	}
	key := k.Keys.Current()
	return func() string { return DescribeKey(key) }
}

// Group returns the current key's group.
func (k *Keyed[K]) Group() uint16 { return k.Codec.Group(k.Keys.Current()) }

// DescribeKey returns a key as messages show it.
func DescribeKey[K comparable](key K) string {
	if text, ok := any(key).(string); ok {
		return fmt.Sprintf("%.200q", text)
	}
	return fmt.Sprintf("%.200s", fmt.Sprintf("%+v", key))
}

// groupLane is the name of every key group's lane, whose index is the group's number. Checkpoints store it.
const groupLane = "group"

// Lane implements [task.Lanes].
func (k *Keyed[K]) Lane() task.Lane {
	if !k.Keys.Selected() {
		return task.Lane{}
	}
	return task.Lane{Name: groupLane, Index: uint32(k.Group())}
}

// OwnsLane implements [task.Lanes].
func (k *Keyed[K]) OwnsLane(lane task.Lane) bool {
	// After an upgrade, the lane may be a split's.
	return k.op.Place.Groups().Contains(uint16(lane.Index % keygroup.Count))
}

// keyedReceiver gives the batches of one input to a keyed handler.
type keyedReceiver[K comparable, T any] struct {
	receiver[T]
	keyed       *Keyed[K]
	key         func(T) K
	handleKeyed func(T) error
	run         [state.MaxRun]K

	keyGuard, handlerGuard *guard.Guard[T]
	// current is the batch that is being handled.
	current *network.Delivery
}

// NewKeyedInput returns an input that selects each record's key, and then calls handle. The two configurations describe those functions.
func NewKeyedInput[K comparable, T any](k *Keyed[K], c *codec.Codec[T], key func(T) K, handle func(T) error, ofKey, ofHandler guard.Config[T]) task.Input {
	r := &keyedReceiver[K, T]{receiver: receiver[T]{op: k.op, codec: c, group: Grouper(key, k.Codec)}, keyed: k, key: key, handleKeyed: handle}
	ofHandler.Group, ofHandler.Recall = k.Group, r.recall
	r.keyGuard, r.handlerGuard = guard.New(k.op, ofKey), guard.New(k.op, ofHandler)
	return r
}

// Handle works in runs. A run's keys are looked up together before any handler is called, so that their cache misses overlap.
func (r *keyedReceiver[K, T]) Handle(d *network.Delivery) {
	if d.Next == 0 {
		r.op.Parts.State.Received(len(d.Data))
	}
	records, times := r.unpack(d)
	clock, mailbox, keys, handle := r.op.Clock, r.op.Mailbox, r.keyed.Keys, r.handleKeyed
	if r.op.Suspects.Any() {
		handle = r.handleUnlessDiverted
	}
	stamp := clock.Record
	r.current = d
	for interrupted := false; d.Next < len(records) && !interrupted; {
		run, err := r.findKeys(records[d.Next:min(d.Next+state.MaxRun, len(records))])
		if len(run) == 0 {
			if times != nil {
				stamp = times.At(d.Next)
			}
			clock.Record = stamp
			r.keyGuard.GiveUp(records[d.Next], err)
			d.Next++
			interrupted = mailbox.Interrupted()
			continue
		}
		keys.Resolve(r.run[:len(run)])
		r.keyed.sample.add(r.run[:len(run)])
		r.handlerGuard.EnterRun()
		for i := 0; i < len(run) && !interrupted; i++ {
			keys.Select(i)
			if times != nil {
				stamp = times.At(d.Next)
			}
			clock.Record = stamp
			if err := handle(run[i]); err != nil {
				r.op.Fail(err)
			}
			d.Next++
			interrupted = mailbox.Interrupted()
		}
		r.handlerGuard.Leave()
		keys.Deselect()
		r.op.Parts.State.Maintain()
	}
	r.current = nil
}

// Save implements [task.Input]. It also saves each record's key, which only the job's code can find.
func (r *keyedReceiver[K, T]) Save(d *network.Delivery, to *weirpb.InFlight) error {
	records, _ := r.unpack(d)
	for _, record := range records[d.Next:] {
		var key []byte
		// A record on which the key function panics has no key. Handle reports the panic.
		_ = task.Protect(func() error {
			key = r.keyed.Codec.Append(nil, r.key(record))
			return nil
		})
		to.Keys = append(to.Keys, key)
	}
	return r.receiver.Save(d, to)
}

// findKeys puts the keys of some records into r.run, and returns those records. It stops before one on which the key function panics.
func (r *keyedReceiver[K, T]) findKeys(records []T) (run []T, err error) {
	found := 0
	err = task.Protect(func() error {
		for i := range records {
			r.run[i] = r.key(records[i])
			found++
		}
		return nil
	})
	return records[:found], err
}

func (r *keyedReceiver[K, T]) handleUnlessDiverted(record T) error {
	if r.handlerGuard.Diverts(record) {
		return nil
	}
	return r.handleKeyed(record)
}

// recall decodes the current record again, since the handler may have changed it.
func (r *keyedReceiver[K, T]) recall() T {
	r.unpacked = nil
	records, _ := r.unpack(r.current)
	return records[r.current.Next]
}
