package stream

import (
	"time"

	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/internal/eventtime"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/stream/graph"
	"github.com/weirstream/weir/taskmanager/exchange"
	"github.com/weirstream/weir/taskmanager/guard"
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
		in.feeds.Graph().Mistake(graph.CallSite(), err)
	}
	return Keyed[K, T]{Stream[T]{in.feeds.Routed(graph.ByKey)}, key, c}
}

// grouper returns the function that gives a record's key group.
func (k Keyed[K, T]) grouper() func(T) uint16 { return exchange.Grouper(k.key, k.codec) }

// Scope is a subtask of a keyed operator. Its state and timers are those of the
// current key: the key of the record being handled, or of the timer that fired.
type Scope[K comparable] struct {
	*Subtask
	keyed *exchange.Keyed[K]
	keys  *state.Keys[K]
	table *state.Table
}

// Key returns the current key.
func (s *Scope[K]) Key() K { return s.keys.Current() }

// Watermark returns how far event time has come for the current key: a record
// from before it is late. It is the zero time until the first watermark, and in
// the year 10000 once input has ended.
func (s *Scope[K]) Watermark() time.Time { return eventtime.Time(s.table.Watermark()) }

// writeOnTime calls write as if the current record were not behind the watermark. An [EventTimeTTL] counts from
// the record's time, so a late record would otherwise make all that the state holds for the key expire at once.
func (s *Scope[K]) writeOnTime(write func()) {
	clock := s.op.Clock
	stamp := clock.Record
	clock.Record = max(stamp, s.table.Watermark())
	write()
	clock.Record = stamp
}

// Process adds a keyed operator. Its set-up function may declare state, timers,
// further inputs, side outputs and hooks, and returns the handler of the main
// input. An error from a handler fails the job, unless it has [FailuresTo].
//
// The id names the operator's state in snapshots, so keep it when the job changes.
func Process[K comparable, In, Out any](in Keyed[K, In], id string, setUp func(s *Scope[K], emit func(Out)) func(In) error, options ...Option) Stream[Out] {
	return process(in, "Process", id, setUp, options...)
}

// process is [Process] under another name, for the operators that are built on it.
func process[K comparable, In, Out any](in Keyed[K, In], kind, id string, setUp func(*Scope[K], func(Out)) func(In) error, options ...Option) Stream[Out] {
	n := in.stream.feeds.Graph().Add(kind, id)
	out := graph.NewPort[Out](n)
	in.stream.feeds.AttachKeyed(n, in.grouper())
	if in.codec != nil {
		n.KeySchema = in.codec.Schema().String()
		n.SetUpAsHead(func(i *graph.Instance) {
			keyed := exchange.NewKeyed(i.Op, in.codec)
			s := &Scope[K]{newSubtask(i).apply(options), keyed, keyed.Keys, i.Op.Parts.State}
			setKeyedInput(s, 0, in, setUp(s, out.Emitter(i)))
		})
	}
	return Stream[Out]{out.Stream()}
}

// Input declares another input of a keyed operator, and its handler. Records of
// both inputs with the same key see the same state.
func Input[K comparable, T any](s *Scope[K], in Keyed[K, T], handle func(T) error) {
	setKeyedInput(s, in.stream.feeds.AddInput(s.instance, in.grouper()), in, handle)
}

func setKeyedInput[K comparable, T any](s *Scope[K], number int, in Keyed[K, T], handle func(T) error) {
	if handle == nil {
		s.Refuse(errNoHandler)
	}
	ofHandler := inputGuard[T](s.Subtask, guard.Handler, number)
	s.instance.SetInput(number, exchange.NewKeyedInput(s.keyed, graph.CodecOf[T](), in.key, handle, exchange.KeyGuard(number, ofHandler.Stream), ofHandler))
}
