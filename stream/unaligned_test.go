package stream_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/stream"
)

// inFlight returns how many records the last checkpoint overtook.
func (r *rig) inFlight() (records int) {
	snapshot, err := checkpoint.ReadSnapshot(r.Context(), r.run.Storage, r.run.Last())
	if err != nil {
		r.Fatal(err)
	}
	for _, part := range snapshot.Parts {
		for _, saved := range part.Operators[0].InFlight {
			records += len(saved.Records)
		}
	}
	return records
}

// A consumer that was fast turns slow, with its channels full. The checkpoint
// overtakes them, is restored at another parallelism, and is followed by one that
// starts during the replay. Each key still sees its records once, in order and on time.
func TestALateBarrierOvertakesKeyedRecords(t *testing.T) {
	t.Parallel()
	const records, turn = 200_000, 100_000
	in, out := newTopic[int](1), &book[int]{}
	var slow atomic.Bool
	var handled atomic.Int64
	build := func(job *stream.Job) {
		keyed := stream.KeyBy(stream.Read(job, "in", in.source).WithEventTime(second), lastDigits)
		stream.Process(keyed, "check", func(s *stream.Scope[string], emit func(int)) func(int) error {
			last, onTime := stream.NewValue[int](s, "last"), refuseLate(s, emit)
			return func(n int) error {
				if slow.Load() && n >= turn {
					handled.Add(1)
					time.Sleep(50 * time.Millisecond)
				}
				if previous, ok := last.Get(); ok && previous != n-97 {
					return fmt.Errorf("%d came after %d", n, previous)
				}
				last.Set(n)
				return onTime(n)
			}
		}).Write("out", out.sink())
	}
	r := newRig(t, time.Hour)
	slow.Store(true)
	in.add(0, upTo(records)...)
	r.start(2, build)
	r.until("the consumer is slow", func() bool { return handled.Load() > 4 })
	r.checkpoint(weirpb.Barrier_PERIODIC)
	first := r.inFlight()

	r.backend = weirpb.Backend_PEBBLE
	r.start(3, build)
	r.checkpoint(weirpb.Barrier_PERIODIC)
	if second := r.inFlight(); first == 0 || second == 0 {
		t.Fatalf("the checkpoints overtook %d and %d records, want some", first, second)
	}

	slow.Store(false)
	r.start(1, build)
	r.checkpoint(weirpb.Barrier_ALIGNED)
	if n := r.inFlight(); n > 0 {
		t.Errorf("an aligned checkpoint holds %d records in flight", n)
	}
	in.close()
	r.finish()
	same(t, out.all(), upTo(records))
}

func TestCheckpointsCompleteBehindASinkThatTakesASecondARecord(t *testing.T) {
	t.Parallel()
	for name, route := range map[string]func(stream.Stream[int]) stream.Stream[int]{
		"rebalanced": stream.Rebalance[int],
		"keyed": func(in stream.Stream[int]) stream.Stream[int] {
			return stream.Process(stream.KeyBy(in, lastDigits), "pass", func(_ *stream.Scope[string], emit func(int)) func(int) error {
				return func(n int) error { emit(n); return nil }
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var written atomic.Int64
			r := newRig(t, time.Hour)
			r.start(2, func(job *stream.Job) {
				route(stream.Read(job, "in", closedTopic(2, upTo(100_000)...).source)).Write("out", func(s *stream.Subtask) func(int) error {
					return func(int) error {
						written.Add(1)
						select {
						case <-time.After(time.Second):
						case <-s.Context().Done():
						}
						return nil
					}
				})
			})
			r.until("the sink is at work", func() bool { return written.Load() > 0 })
			r.checkpoint(weirpb.Barrier_PERIODIC)
			if n := written.Load(); n > 40 {
				t.Errorf("the barrier waited behind %d records", n)
			}
		})
	}
}
