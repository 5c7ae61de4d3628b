package local

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/coordinator"
	"github.com/weirstream/weir/taskmanager/worker"
)

// ErrEnded answers a request to an attempt that has finished or stopped.
var ErrEnded = errors.New("the job has ended")

// FailureError is the failure that ended an attempt.
type FailureError struct{ *weirpb.Failure }

func (f FailureError) Error() string { return f.Message }

// Attempt is a running job.
type Attempt struct {
	run         *Run
	worker      *worker.Attempt
	coordinator *coordinator.Coordinator
	events      chan *weirpb.Event
	requests    chan *request
	stats       atomic.Pointer[weirpb.Stats]

	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

// request is a wish for a checkpoint.
type request struct {
	kind weirpb.Barrier_Kind
	// checkpoint is set once it has been triggered.
	checkpoint uint64
	committed  chan struct{}
}

// Checkpoint takes a checkpoint of the given kind, and waits until its output is committed.
func (a *Attempt) Checkpoint(kind weirpb.Barrier_Kind) error {
	r := &request{kind: kind, committed: make(chan struct{})}
	select {
	case a.requests <- r:
	case <-a.done:
	}
	select {
	case <-r.committed:
		return nil
	case <-a.done:
	}
	select {
	case <-r.committed:
		return nil
	default:
		return cmp.Or(a.err, ErrEnded)
	}
}

// Done is closed when the attempt has ended and its operators are closed.
func (a *Attempt) Done() <-chan struct{} { return a.done }

// Wait waits for the attempt's end. It returns nil if the job finished or was stopped.
func (a *Attempt) Wait() error {
	<-a.done
	return a.err
}

// Kill ends the attempt with no checkpoint, as a crash would, and waits for that.
func (a *Attempt) Kill() {
	a.cancel()
	<-a.done
}

// Stats returns the latest statistics, or nil.
func (a *Attempt) Stats() *weirpb.Stats { return a.stats.Load() }

// drive does the coordinator's I/O until the attempt ends.
func (a *Attempt) drive(ctx context.Context) error {
	var working sync.WaitGroup
	defer working.Wait()
	defer a.cancel()
	working.Go(func() { a.worker.Run(ctx) })

	pending := &request{}
	for {
		if err := a.act(ctx, pending); err != nil {
			return err
		}
		if pending.checkpoint > 0 && a.coordinator.Committed(pending.checkpoint) {
			close(pending.committed)
			pending = &request{}
		}
		if a.coordinator.Ended() {
			return nil
		}
		var due <-chan time.Time
		if at := a.coordinator.Due(); !at.IsZero() {
			due = time.After(time.Until(at))
		}
		requests := a.requests
		if pending.committed != nil {
			requests = nil
		}
		select {
		case event := <-a.events:
			if failure := event.GetFailure(); failure != nil {
				return FailureError{failure}
			} else if stats := event.GetStats(); stats != nil {
				a.stats.Store(stats)
			}
			if event.GetOutputWaits() == nil || !a.run.IgnoresAsks {
				a.coordinator.Observe(0, event)
			}
		case pending = <-requests:
		case <-due:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (a *Attempt) act(ctx context.Context, pending *request) error {
	for {
		want := pending.kind
		if pending.checkpoint > 0 {
			want = weirpb.Barrier_KIND_UNSPECIFIED
		}
		action, ok := a.coordinator.Next(time.Now(), want)
		if !ok {
			return nil
		}
		if action.Manifest != nil {
			if err := a.run.record(ctx, action.Name, action.Manifest, a.coordinator.InFlight().Acks); err != nil {
				return err
			}
			a.coordinator.Complete()
			continue
		}
		if barrier := action.Command.GetTrigger(); barrier != nil {
			a.run.nextID = barrier.Checkpoint + 1
			if barrier.Kind == want {
				pending.checkpoint = barrier.Checkpoint
			}
		}
		a.worker.Handle(action.Command)
	}
}
