package pebble

import (
	"cmp"
	"context"
	"errors"
	"sync"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/state/entries"
	"github.com/weirstream/weir/state/internal/lsm"
	"github.com/weirstream/weir/state/scan"
)

// store is the [state.Store] behind a table. The task's goroutine reads the database through view. Each image
// is written to the database on a goroutine of its own, which first waits for the one before, so there is one
// writer at a time. The filter is safe for both to use.
type store struct {
	pool   *Pool
	db     *lsm.DB
	view   *lsm.View
	table  *state.Table
	filter *filter

	ctx     context.Context // ends when the store closes
	cancel  context.CancelFunc
	last    *saving
	priming sync.WaitGroup
	// changes is nil unless the latest checkpoint was followed.
	changes *changeLog
	// missesToPrime counts down the lookups that find nothing, until the filter is worth filling.
	missesToPrime int64
	// probes is scratch space for MayHave.
	probes []probe
	// loan is how many bytes the table has borrowed from the pool, in steps of loanStep.
	loan, loanStep int64

	// Only the goroutine that is writing an image uses these.
	timerStates []string
	sweeper     sweeper
}

// A saving is the writing of one image. Savings run one after the other, and once one has failed, all later
// ones fail too.
type saving struct {
	done chan struct{}
	err  error
}

func (j *saving) wait(ctx context.Context) error {
	select {
	case <-j.done:
		return j.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func newStore(pool *Pool, db *lsm.DB, t *state.Table, filterBytes int64) *store {
	s := &store{pool: pool, db: db, table: t, filter: newFilter(filterBytes), last: &saving{done: make(chan struct{})}}
	s.view = db.NewView(s.filter.sharp)
	s.ctx, s.cancel = context.WithCancel(context.Background())
	close(s.last.done)
	for _, declared := range t.Declared() {
		switch {
		case declared.Kind == weirpb.State_EVENT_TIMER || declared.Kind == weirpb.State_WALL_TIMER:
			s.timerStates = append(s.timerStates, declared.Name)
		case declared.TtlMicros != 0:
			s.sweeper.states = append(s.sweeper.states, declared)
		}
	}
	return s
}

// save starts to write the changes of image in the background. Once they are written it calls then, unless that
// is nil.
func (s *store) save(image *state.Image, then func(*lsm.DB) error) *saving {
	previous, changes, j := s.last, s.changes, &saving{done: make(chan struct{})}
	s.last = j
	go func() {
		defer close(j.done)
		<-previous.done
		j.err = previous.err
		if j.err == nil {
			j.err = s.pool.writers.take(s.ctx, func() error { return s.write(image, changes) })
		}
		if j.err == nil && then != nil {
			j.err = then(s.db)
		}
	}()
	return j
}

func (s *store) write(image *state.Image, changes *changeLog) error {
	written := 0
	err := s.db.Apply(s.ctx, func(run *lsm.Run) error {
		index, keys := newTimerIndex(s.timerStates), &addition{filter: s.filter}
		defer keys.flush()
		err := image.WriteChanges(s.ctx, func(e *entries.Entry) error {
			written++
			index.add(e)
			keys.add(e)
			changes.add(e)
			return run.Write(e)
		}, index.remove)
		changes.endImage()
		image.Release()
		if err != nil {
			return err
		}
		return index.writeTo(run)
	})
	if err != nil {
		return err
	}
	return s.sweeper.sweep(s.ctx, s.db, image.Snapshot, written)
}

// copyFrom fills an empty database, holding about budget bytes in memory.
func (s *store) copyFrom(ctx context.Context, from state.Source, scratch string, budget int) error {
	index, keys := newTimerIndex(s.timerStates), &addition{filter: s.filter}
	flushIndex := func() error { return s.db.Apply(ctx, index.writeTo) }
	err := s.db.Apply(ctx, func(run *lsm.Run) error {
		var current *weirpb.State
		return s.table.Convert(ctx, from, scratch, func(e *scan.Live) error {
			// Each old subtask brings a part of every state. The tables of one run must not overlap.
			if e.State != current {
				if err := run.Cut(); err != nil {
					return err
				}
				current = e.State
			}
			index.add(&e.Entry)
			if index.bytes() > max(budget, leastIndexRun) {
				if err := flushIndex(); err != nil {
					return err
				}
			}
			keys.add(&e.Entry)
			return run.Write(&e.Entry)
		})
	})
	if err != nil {
		return err
	}
	keys.flush()
	s.filter.complete.Store(true)
	return flushIndex()
}

func (s *store) Seek(from []byte, visit func(*entries.Entry) bool) error {
	if !s.filter.mayHave(from) {
		return nil
	}
	if s.missesToPrime > 0 {
		return s.seekAndCount(from, visit)
	}
	return s.view.Seek(from, visit)
}

func (s *store) Scan(name string, visit func(*entries.Entry)) error {
	prefix := entries.StatePrefix(name)
	return s.db.Scan(prefix, lsm.After(prefix), func(e *entries.Entry) bool {
		visit(e)
		return true
	})
}

func (s *store) Borrow() int {
	lent := s.pool.lend(s.loanStep)
	s.loan += lent
	return int(lent)
}

func (s *store) repay() {
	s.pool.spare.Add(s.loan)
	s.loan = 0
}

func (s *store) Flush(image *state.Image) error {
	defer s.repay()
	return errors.Join(s.save(image, nil).wait(s.ctx), s.view.Release())
}

// Tick reports a failed saving or compaction. It also releases the view, which would otherwise keep the tables
// that compactions have replaced.
func (s *store) Tick() error {
	var failed error
	select {
	case <-s.last.done:
		failed = s.last.err
	default:
	}
	return errors.Join(cmp.Or(failed, s.db.Err()), s.view.Release())
}

func (s *store) close() error {
	s.cancel()
	<-s.last.done
	s.repay()
	s.priming.Wait()
	return errors.Join(s.view.Release(), s.db.Close())
}
