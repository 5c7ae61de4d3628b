package stream

import (
	"context"
	"errors"

	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/stream/graph"
	"github.com/weirstream/weir/taskmanager/exchange"
	"github.com/weirstream/weir/taskmanager/guard"
	"github.com/weirstream/weir/taskmanager/task"
)

// Sink is the set-up function of an operator with no output. It returns the handler of each record.
//
// A handler that writes at once is at least once: after a crash it sees some
// records again. For exactly once, use [Staged] or [NewCommits].
type Sink[T any] func(*Subtask) func(T) error

// Write ends the stream in a sink.
func (s Stream[T]) Write(id string, sink Sink[T], options ...ConnectorOption) {
	write(s, nil, nil, id, sink, options)
}

// Write ends the stream in a sink, whose subtasks each get all the records of their keys, in order.
func (k Keyed[K, T]) Write(id string, sink Sink[T], options ...ConnectorOption) {
	write(k.stream, k.grouper(), func(record T) string { return exchange.DescribeKey(k.key(record)) }, id, sink, options)
}

// write adds a sink. group and describeKey are nil unless the stream is keyed.
func write[T any](in Stream[T], group func(T) uint16, describeKey func(T) string, id string, sink Sink[T], options []ConnectorOption) {
	n := in.feeds.Graph().Add("Write", id)
	if replacement, ok := graph.Swapped[Sink[T]](n); ok {
		sink = replacement
	}
	in.attach(n, group, func(s *Subtask) func(T) {
		config := inputGuard[T](s.apply(options), guard.Handler, 0)
		if group == nil {
			return guardHandler(s, config, sink(s))
		}
		config.Describe = func(record T) string { return guard.Describe(record) + " of key " + describeKey(record) }
		handle, keyGuard := guardHandler(s, config, sink(s)), guard.New(s.op, exchange.KeyGuard(0, config.Stream))
		if !keyGuard.Catches() {
			return handle
		}
		return catching(keyGuard, func(record T) (uint16, error) { return group(record), nil }, func(record T, _ uint16) { handle(record) })
	})
}

// Checkpoint is a checkpoint that a subtask is taking.
type Checkpoint struct{ share *task.Checkpoint }

// OnCheckpoint adds a hook that runs at each checkpoint, before state is saved. It may emit.
func (s *Subtask) OnCheckpoint(hook func(Checkpoint) error) {
	s.instance.MustBeSettingUp("a hook")
	s.op.Hooks.Checkpoint = append(s.op.Hooks.Checkpoint, func(share *task.Checkpoint) error { return hook(Checkpoint{share}) })
}

// ID returns the checkpoint's number, which grows within a run.
func (c Checkpoint) ID() uint64 { return c.share.ID() }

// Savepoint reports whether the checkpoint is a savepoint or the attempt's last.
// A user may keep such a snapshot, and start other jobs from it, long after this job has moved on.
func (c Checkpoint) Savepoint() bool { return c.share.Savepoint() }

// Last reports whether the subtask handles nothing after this checkpoint,
// because the job is ending, stopping or being moved.
func (c Checkpoint) Last() bool { return c.share.Last() }

// Final reports whether this is the job's last checkpoint, because all its input has ended or it is being drained.
func (c Checkpoint) Final() bool { return c.share.Final() }

// Await runs work in the background, such as a flush, and the checkpoint
// completes only once it has succeeded. A [Retryable] error makes it run again.
func (c Checkpoint) Await(work func(context.Context) error) { c.share.Await(work) }

// Commits publishes output in two steps: a sink prepares it during a checkpoint
// and describes it as plain data of type C, and Weir commits it once that checkpoint is complete.
type Commits[C any] struct{ codec *codec.Codec[C] }

// NewCommits declares how an operator commits. Commits are made in order, off
// the subtask's goroutine. After a crash any process may be given one, whether
// or not it was made already, so commit must be safe to repeat and must need
// nothing but its argument. A [Retryable] error makes it run again.
func NewCommits[C any](scope AnyScope, commit func(context.Context, C) error) *Commits[C] {
	return newCommits(scope.subtask(), func(ctx context.Context, data C, _ task.Commit) error { return commit(ctx, data) })
}

func newCommits[C any](s *Subtask, commit func(context.Context, C, task.Commit) error) *Commits[C] {
	s.instance.MustBeSettingUp("a commit function")
	c, err := codec.For[C]()
	if s.op.Hooks.Commit != nil {
		err = errors.New("it declares commits twice")
	}
	if err != nil {
		s.instance.RefuseHere(err)
	} else if s.instance.Rehearsing() {
		s.instance.Node.CommitSchema = c.Schema().String()
	}
	s.op.Hooks.Commit = func(ctx context.Context, stored task.Commit) error {
		decode, err := c.DecoderFrom(stored.Schema)
		if err != nil {
			return task.Fatal(err)
		}
		data, err := decode(stored.Data)
		if err != nil {
			return task.Fatal(err)
		}
		return commit(ctx, data, stored)
	}
	return &Commits[C]{c}
}

// Add adds a commit to a checkpoint, from an OnCheckpoint hook.
func (c *Commits[C]) Add(to Checkpoint, data C) error { return c.add(to, data) }

func (c *Commits[C]) add(to Checkpoint, data C, paths ...string) error {
	encoded, err := c.codec.Append(nil, &data)
	if err == nil {
		to.share.AddCommit(encoded, c.codec.Schema().String(), paths)
	}
	return err
}

// OnSweep adds a hook that removes what crashed attempts prepared and never
// committed. It runs on every subtask, off its goroutine, once all attempts of
// this run below the given number have nothing left to commit.
func (s *Subtask) OnSweep(hook func(ctx context.Context, before int) error) {
	s.instance.MustBeSettingUp("a hook")
	s.op.Hooks.Sweep = append(s.op.Hooks.Sweep, func(ctx context.Context, before uint32) error { return hook(ctx, int(before)) })
}
