package task

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/stateread"
	"github.com/weirstream/weir/state"
)

const (
	// maxQueuedReads limits the reads in a mailbox.
	maxQueuedReads = 256
	// Reads may take one part in readShare of a task's time. They can save up readBurst of it.
	readShare = 5
	readBurst = 50 * time.Millisecond
	// maxWaitingBytes limits the answers that wait for a checkpoint. Each counts as at least leastWaitingBytes.
	maxWaitingBytes   = 16 << 20
	leastWaitingBytes = 4 << 10
	// leastRest is the shortest time from the end of one checkpoint to a reader's wish for the next.
	leastRest = time.Second
)

var (
	errReadQueueFull  = status.Errorf(codes.ResourceExhausted, "%d reads already wait for the subtask: try again later, and see `weir why`", maxQueuedReads)
	errReadShareUsed  = status.Errorf(codes.ResourceExhausted, "reads have used up their %d%% of the subtask's time: read less, or raise the parallelism", 100/readShare)
	errTooManyWaiting = status.Error(codes.ResourceExhausted, "too many final answers already wait for a checkpoint: try again later")
	// ErrNotServing refuses a read of a subtask that has no state to answer from.
	ErrNotServing = status.Error(codes.Unavailable, "the subtask is not running here")
)

// A read is one request for keyed state. It belongs to the loop from when it is posted until done is closed.
type read struct {
	*weirpb.ReadKeysRequest
	// abandoned reports whether the caller has stopped waiting.
	abandoned func() bool
	done      chan struct{}

	answer *weirpb.ReadKeysResponse
	err    error
	// bytes is the answer's weight, and checkpoint the lowest number that a checkpoint which covers the answer can have.
	bytes      int
	checkpoint uint64
}

// Read returns what some keys hold in a state of the task's head. All are read at one moment between two records.
// Any goroutine may call it. Its errors have gRPC codes.
//
// A final answer is returned only when a checkpoint that the task took after that moment is complete. Every later
// attempt then starts from a state that came after the answer, so no failure can undo it.
func (t *Task) Read(ctx context.Context, request *weirpb.ReadKeysRequest) (*weirpb.ReadKeysResponse, error) {
	r := &read{ReadKeysRequest: request, abandoned: func() bool { return ctx.Err() != nil }, done: make(chan struct{})}
	queued := false
	t.mailbox.post(func(m *mail) {
		queued = len(m.reads) < maxQueuedReads
		if queued {
			m.reads = append(m.reads, r)
		}
	})
	if !queued {
		return nil, errReadQueueFull
	}
	select {
	case <-r.done:
		return r.answer, r.err
	case <-t.supervisor.ctx.Done():
		return nil, ErrNotServing
	case <-ctx.Done():
		return nil, status.FromContextError(ctx.Err()).Err()
	}
}

// takeReads removes the reads from the mail, and returns them.
func (m *Mailbox) takeReads() (reads []*read) {
	m.mu.Lock()
	defer m.mu.Unlock()
	reads, m.mail.reads = m.mail.reads, nil
	return reads
}

func (r *read) refuse(err error) {
	r.answer, r.err = nil, err
	close(r.done)
}

// readers is what the loop knows of reads.
type readers struct {
	// credit is the time that reads may still take, as of creditAt.
	credit   time.Duration
	creditAt time.Time

	// waiting has the final answers that wait for a checkpoint, oldest first.
	waiting      []*read
	waitingBytes int
	// completed is the latest complete checkpoint. Readers do not ask for another before restUntil.
	completed uint64
	restUntil time.Time
	// askedFor is the checkpoint that was last asked for.
	askedFor uint64
}

// answerReads answers the reads in the mail, and releases the final answers that a checkpoint now covers.
func (t *Task) answerReads(now time.Time) {
	rs := &t.readers
	if t.mail.completed != rs.completed {
		// Resting for as long as the checkpoint took keeps readers from causing one checkpoint after another.
		rs.completed, rs.restUntil = t.mail.completed, now.Add(max(leastRest, now.Sub(t.mail.triggeredAt)))
	}
	if len(t.mail.reads) > 0 {
		for _, r := range t.mailbox.takeReads() {
			t.answer(r)
		}
	}
	if len(rs.waiting) == 0 {
		return
	}
	if t.mail.tick || rs.waiting[0].checkpoint <= rs.completed {
		rs.release()
	}
	// The first checkpoint of a new version ends its trial, which a reader must not cut short.
	onTrial := t.env.OnTrial && rs.completed == 0
	if len(rs.waiting) > 0 && t.lastBarrier == rs.completed && rs.askedFor <= t.lastBarrier && now.After(rs.restUntil) && !onTrial {
		rs.askedFor = t.lastBarrier + 1
		t.supervisor.report(&weirpb.Event{Event: &weirpb.Event_OutputWaits{OutputWaits: &weirpb.OutputWaits{After: t.lastBarrier}}})
	}
}

func (t *Task) answer(r *read) {
	rs, start := &t.readers, time.Now()
	rs.credit, rs.creditAt = min(readBurst, rs.credit+start.Sub(rs.creditAt)/readShare), start
	switch {
	case r.abandoned():
		return
	case t.backend == nil: // An attempt that only finishes a run's commits restores no keyed state.
		r.refuse(ErrNotServing)
		return
	case rs.credit <= 0:
		r.refuse(errReadShareUsed)
		return
	}
	err := r.fill(t.head().Parts.State)
	rs.credit -= time.Since(start)
	switch {
	case err != nil:
		r.refuse(err)
	case !r.Final:
		close(r.done)
	case t.lifecycle.phase == stopped: // Nothing has changed since the task's last checkpoint.
		rs.await(r, t.lastBarrier)
	default:
		rs.await(r, t.lastBarrier+1)
	}
}

func (r *read) fill(table *state.Table) error {
	r.answer = &weirpb.ReadKeysResponse{Keys: make([]*weirpb.KeyState, len(r.Keys))}
	for i, key := range r.Keys {
		found := &weirpb.KeyState{}
		r.answer.Keys[i] = found
		err := table.Peek(r.State, key, func(e state.Peeked) bool {
			r.bytes += stateread.Weight(e.MapKey, e.Value)
			if r.bytes > stateread.MaxAnswerBytes {
				return false
			}
			found.Entries = append(found.Entries, stateread.NewEntry(e.MapKey, e.Value, e.Expires))
			return true
		})
		if err != nil {
			return status.Error(codes.Internal, err.Error())
		}
		if r.bytes > stateread.MaxAnswerBytes {
			return stateread.ErrTooLarge
		}
	}
	return nil
}

// await keeps a final answer back until a checkpoint is complete.
func (rs *readers) await(r *read, checkpoint uint64) {
	r.bytes, r.checkpoint = max(r.bytes, leastWaitingBytes), checkpoint
	if rs.waitingBytes+r.bytes > maxWaitingBytes {
		r.refuse(errTooManyWaiting)
		return
	}
	rs.waiting, rs.waitingBytes = append(rs.waiting, r), rs.waitingBytes+r.bytes
}

// release hands over the answers that a complete checkpoint covers, and forgets those that nobody waits for.
func (rs *readers) release() {
	rs.waiting = slices.DeleteFunc(rs.waiting, func(r *read) bool {
		covered := r.checkpoint <= rs.completed
		if !covered && !r.abandoned() {
			return false
		}
		rs.waitingBytes -= r.bytes
		if covered {
			close(r.done)
		}
		return true
	})
}

// Serves reports whether the task has the keyed state of an operator's subtask. Any goroutine may call it after set-up.
func (t *Task) Serves(operator string, subtask int) bool {
	return t.index == subtask && t.head().ID == operator
}
