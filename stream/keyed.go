package stream

import (
	"fmt"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/internal/keygroup"
	"github.com/weirstream/weir/network"
	"github.com/weirstream/weir/state"
)

// Keyed is a stream in which all records with the same key go to the same subtask.
type Keyed[K comparable, T any] struct {
	stream Stream[T]
	key    func(T) K
	codec  *codec.Key[K] // nil if K can be no key
}

// KeyBy partitions a stream by a key, which is a boolean, an integer, a string,
// or an array or struct of those. The function must depend on the record alone,
// since it is called more than once for each.
func KeyBy[K comparable, T any](in Stream[T], key func(T) K) Keyed[K, T] {
	c, err := codec.KeyFor[K]()
	if err != nil {
		in.owner().mistake(callSite(), err)
	}
	return Keyed[K, T]{in.routed(weirpb.Edge_KEYED), key, c}
}

// grouper returns the function that gives a record's key group.
func (k Keyed[K, T]) grouper() func(T) uint16 {
	key, c := k.key, k.codec
	return func(record T) uint16 {
		k := key(record)
		if word, ok := c.Word(k); ok {
			return keygroup.OfWord(word)
		}
		return c.Group(k)
	}
}

// Scope is a subtask of a keyed operator. Its state and timers are those of the
// current key: the key of the record being handled, or of the timer that fired.
type Scope[K comparable] struct {
	*Subtask
	keys     *state.Keys[K]
	keyCodec *codec.Key[K]
	sample   keySample[K]
}

// Key returns the current key.
func (s *Scope[K]) Key() K { return s.keys.Current() }

// Watermark returns how far event time has come for the current key: a record
// from before it is late. It is the zero time until the first watermark, and in
// the year 10000 once input has ended.
func (s *Scope[K]) Watermark() time.Time { return timeOf(s.op.Table.Watermark()) }

// Process adds a keyed operator. Its set-up function may declare state, timers,
// further inputs, side outputs and hooks, and returns the handler of the main
// input. An error from a handler fails the job.
//
// The id names the operator's state in snapshots, so keep it when the job changes.
func Process[K comparable, In, Out any](in Keyed[K, In], id string, setUp func(s *Scope[K], emit func(Out)) func(In) error) Stream[Out] {
	return process(in, "Process", id, setUp)
}

// process is [Process] under another name, for the operators that are built on it.
func process[K comparable, In, Out any](in Keyed[K, In], kind, id string, setUp func(*Scope[K], func(Out)) func(In) error) Stream[Out] {
	n, out := in.stream.owner().add(kind, id), &port[Out]{}
	in.stream.connect(n, 0, in.grouper(), nil)
	if in.codec == nil {
		return out.stream(n)
	}
	n.keySchema = in.codec.Schema().String()
	n.head = func(c *chain) {
		c.setUp(n, func(subtask *Subtask) {
			s := newScope(subtask, in.codec)
			c.task.SetInput(0, newKeyedReceiver(s, in, setUp(s, out.emitter(subtask))))
		})
	}
	n.rehearse()
	return out.stream(n)
}

// Input declares another input of a keyed operator, and its handler. Records of
// both inputs with the same key see the same state.
func Input[K comparable, T any](s *Scope[K], in Keyed[K, T], handle func(T) error) {
	s.op.SetInput(addInput(s.Subtask, in.stream, in.grouper()), newKeyedReceiver(s, in, handle))
}

func newScope[K comparable](subtask *Subtask, c *codec.Key[K]) *Scope[K] {
	op := subtask.op
	op.Table = state.NewTable(op.Groups(), &op.Clock, op.Fail)
	s := &Scope[K]{Subtask: subtask, keys: state.NewKeys(op.Table, c), keyCodec: c}
	op.Where = func() string {
		if !s.keys.Selected() {
			return ""
		}
		return "key " + describeKey(s.Key())
	}
	op.OnTick = append(op.OnTick, s.sample.report)
	return s
}

func describeKey[K comparable](key K) string {
	if text, ok := any(key).(string); ok {
		return fmt.Sprintf("%.200q", text)
	}
	return fmt.Sprintf("%.200s", fmt.Sprintf("%+v", key))
}

// keyedReceiver gives the batches of one input to a keyed handler.
type keyedReceiver[K comparable, T any] struct {
	*receiver[T]
	scope  *Scope[K]
	key    func(T) K
	handle func(T) error
	run    [state.MaxRun]K
}

func newKeyedReceiver[K comparable, T any](s *Scope[K], in Keyed[K, T], handle func(T) error) *keyedReceiver[K, T] {
	if handle == nil {
		s.refuseAt(s.node.site, errNoHandler)
	}
	return &keyedReceiver[K, T]{receiver: newReceiver(s.op, in.grouper(), nil), scope: s, key: in.key, handle: handle}
}

// Handle works in runs. A run's keys are looked up together before any handler
// is called, so that their cache misses overlap.
func (r *keyedReceiver[K, T]) Handle(d *network.Delivery) {
	records, times := r.unpack(d)
	t, keys, handle := r.op.Task, r.scope.keys, r.handle
	stamp := t.Clock.Record
	r.op.Busy = true
	for interrupted := false; d.Next < len(records) && !interrupted; {
		run := records[d.Next:min(d.Next+state.MaxRun, len(records))]
		for i := range run {
			r.run[i] = r.key(run[i])
		}
		keys.Resolve(r.run[:len(run)])
		r.scope.sample.add(r.run[:len(run)])
		for i := 0; i < len(run) && !interrupted; i++ {
			keys.Select(i)
			if times != nil {
				stamp = times.At(d.Next)
			}
			t.Clock.Record = stamp
			if err := handle(run[i]); err != nil {
				r.op.Fail(err)
			}
			d.Next++
			interrupted = t.Interrupted()
		}
		keys.Deselect()
		r.op.Table.Maintain()
	}
	r.op.Busy = false
}
