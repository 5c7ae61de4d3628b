package stream

import (
	"context"
	"errors"
	"time"

	"github.com/weirstream/weir/stream/graph"
	"github.com/weirstream/weir/taskmanager/async"
)

const maxConcurrency = 10_000

// AsyncOption adjusts [MapAsync]. An [Option] is one too.
type AsyncOption interface{ adjustAsync(*asyncConfig) }

type asyncConfig struct {
	async.Limits
	options []Option
}

type asyncLimit func(*async.Limits)

func (set asyncLimit) adjustAsync(c *asyncConfig) { set(&c.Limits) }
func (o Option) adjustAsync(c *asyncConfig)       { c.options = append(c.options, o) }

// Concurrency sets how many calls each subtask makes at once. The default is 32.
func Concurrency(calls int) AsyncOption {
	return asyncLimit(func(l *async.Limits) { l.Concurrency = calls })
}

// Timeout sets when a call's context ends. The default is 30 s.
func Timeout(d time.Duration) AsyncOption { return asyncLimit(func(l *async.Limits) { l.Timeout = d }) }

// Retries sets how often a call is repeated after an ordinary error before the
// job fails, or the record is set aside. The default is 2.
func Retries(n int) AsyncOption { return asyncLimit(func(l *async.Limits) { l.Retries = n }) }

// GiveUpAfter sets a record aside once its call has been tried for d with no success, whether it timed out or
// returned [Retryable] errors. It needs [FailuresTo]. The time starts anew when the job restarts.
func GiveUpAfter(d time.Duration) AsyncOption {
	return asyncLimit(func(l *async.Limits) { l.GiveUpAfter = d })
}

// Unordered emits each result as soon as it is there, so that a slow call does
// not hold back later ones. No result overtakes a watermark, or falls behind one.
func Unordered() AsyncOption { return asyncLimit(func(l *async.Limits) { l.Unordered = true }) }

// MapAsync is [Map] for a function that waits for another service. It makes many
// calls at once, and emits the results in the order of their records, unless it is [Unordered].
//
// A call that times out, or returns a [Retryable] error, is repeated for as long
// as it takes, or until [GiveUpAfter], and one that returns a [Fatal] error never. Records whose results
// are not out yet are part of each checkpoint, and are called again after a restore.
// Where their key or split is not known, as after a [Union], a stop or a savepoint waits for them instead.
//
// A waiting record holds the watermark back. A stop, a rescale or an upgrade first gives the calls in flight
// 3 s. A record that still waits is restored on the subtask that has its key or its split by then, so the
// order holds at any parallelism.
//
// Key and split are also unknown after a [ProcessUnkeyed], and for what a hook emits. A periodic checkpoint
// does not wait for such calls, and one that holds any restores only at its own parallelism. Run the job at
// that parallelism, and then rescale it.
func MapAsync[In, Out any](in Stream[In], id string, call func(context.Context, In) (Out, error), options ...AsyncOption) Stream[Out] {
	return MapAsyncWith(in, id, func(*Subtask) func(context.Context, In) (Out, error) { return call }, options...)
}

// MapAsyncWith is [MapAsync] with a set-up function, which can open a client in a hook.
func MapAsyncWith[In, Out any](in Stream[In], id string, setUp func(*Subtask) func(context.Context, In) (Out, error), options ...AsyncOption) Stream[Out] {
	config := asyncConfig{Limits: async.Limits{Concurrency: 32, Retries: 2, Timeout: 30 * time.Second}}
	for _, option := range options {
		option.adjustAsync(&config)
	}
	limits := config.Limits
	n := in.feeds.Graph().Add("MapAsync", id)
	n.Delays = true
	if limits.Concurrency < 1 || limits.Concurrency > maxConcurrency || limits.Timeout <= 0 || limits.Retries < 0 || limits.GiveUpAfter < 0 {
		n.Mistakef("MapAsync needs a Concurrency from 1 to %d, a Timeout above zero, and Retries and GiveUpAfter of zero or more", maxConcurrency)
	}
	out := graph.NewPort[Out](n)
	in.attach(n, nil, func(s *Subtask) func(In) {
		call, emit := setUp(s.apply(config.options)), out.Emitter(s.instance)
		if failuresOf[In](s) == nil && limits.GiveUpAfter > 0 {
			s.Refuse(errors.New("GiveUpAfter would lose records: name a stream for them with FailuresTo"))
		}
		records, ok := newSpec[In](s, async.StateName, nil)
		if !ok {
			return nil
		}
		return async.Declare(s.op, async.Config[In, Out]{
			Limits: limits, Call: call, Emit: emit, Records: records, Guard: pureGuard[In](s),
			Ordered: n.Ordered() && !limits.Unordered, LaneOfInput: s.instance.LaneOfInput, LaneOfOutput: s.instance.LaneOfOutput(),
		})
	})
	return Stream[Out]{out.Stream()}
}
