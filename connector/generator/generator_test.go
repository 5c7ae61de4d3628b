package generator_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/connector/generator"
	"github.com/weirstream/weir/internal/jobtest"
	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/taskmanager/local"
)

func newRun(t testing.TB, interval time.Duration) *local.Run {
	return local.NewRun(local.Options{Dir: t.TempDir(), Storage: storage.Memory(), Interval: interval, Now: time.Now, Log: zap.NewNop()})
}

func start[T any](t testing.TB, run *local.Run, parallelism int, source stream.Source[T, generator.Lane], sink stream.Sink[T]) *local.Attempt {
	t.Helper()
	graph, err := jobtest.Compile("test", func(job *stream.Job) { stream.Read(job, "in", source).Write("out", sink) })
	must(t, err)
	attempt := run.Start(graph, parallelism, weirpb.Backend_HEAP)
	t.Cleanup(attempt.Kill)
	return attempt
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func index(i uint64) uint64 { return i }

func TestSubtasksTakeTurnsInOrder(t *testing.T) {
	for _, count := range []uint64{0, 1, 20_001} {
		got := make([][]uint64, 2)
		must(t, start(t, newRun(t, time.Second), 2, generator.New(count, index), func(s *stream.Subtask) func(uint64) error {
			return func(i uint64) error {
				got[s.Index()] = append(got[s.Index()], i)
				return nil
			}
		}).Wait())
		want := make([][]uint64, 2)
		for i := range count {
			want[i%2] = append(want[i%2], i)
		}
		if !slices.EqualFunc(got, want, slices.Equal) {
			t.Errorf("of %d records, the subtasks made %d and %d, or not in order", count, len(got[0]), len(got[1]))
		}
	}
}

// ledger is an exactly-once sink that notes which subtask made each record.
type ledger struct {
	mu      sync.Mutex
	batches map[string]bool
	makers  map[uint64][]int
}

type batch struct {
	ID      string
	Subtask int
	Records []uint64
}

func (l *ledger) sink(s *stream.Subtask) func(uint64) error {
	var records []uint64
	commits := stream.NewCommits(s, func(_ context.Context, b batch) error {
		l.mu.Lock()
		defer l.mu.Unlock()
		for i := 0; i < len(b.Records) && !l.batches[b.ID]; i++ {
			l.makers[b.Records[i]] = append(l.makers[b.Records[i]], b.Subtask)
		}
		l.batches[b.ID] = true
		return nil
	})
	s.OnCheckpoint(func(c stream.Checkpoint) error {
		b := batch{fmt.Sprint(c.ID(), "/", s.Index()), s.Index(), records}
		records = nil
		return commits.Add(c, b)
	})
	return func(i uint64) error {
		// One subtask falls behind, so that the lanes stand at different places.
		records = append(records, i)
		if s.Index() == 0 && len(records)%10 == 0 {
			time.Sleep(time.Millisecond)
		}
		return nil
	}
}

func TestCrashesAndRescalesLeaveEachRecordOnce(t *testing.T) {
	for seed := range uint64(4) {
		random, run := rand.New(rand.NewPCG(seed, 0)), newRun(t, time.Hour)
		out := &ledger{batches: map[string]bool{}, makers: map[uint64][]int{}}
		endless := generator.Paced(generator.Endless, 50_000, func(i uint64, _ time.Time) uint64 { return i })
		for range 12 {
			attempt := start(t, run, 1+random.IntN(4), endless, out.sink)
			for range random.IntN(3) {
				time.Sleep(time.Duration(random.IntN(4)) * time.Millisecond)
				must(t, attempt.Checkpoint(weirpb.Barrier_SETTLED))
			}
			attempt.Kill()
		}
		var count uint64
		for i := range out.makers {
			count = max(count, i+1)
		}
		count += 1000 * (1 + seed)
		must(t, start(t, run, 5, generator.New(count, index), out.sink).Wait())

		last := map[int]bool{}
		for i := range count {
			if len(out.makers[i]) != 1 {
				t.Fatalf("seed %d: record %d was made by the subtasks %v", seed, i, out.makers[i])
			}
			last[out.makers[i][0]] = true
		}
		if len(last) != 5 {
			t.Errorf("seed %d: only the subtasks %v had work", seed, last)
		}
	}
}

func TestPacedRecordsAreEvenlySpacedAndNeverEarly(t *testing.T) {
	source := generator.Paced(200, 1000, func(_ uint64, due time.Time) time.Time { return due })
	must(t, start(t, newRun(t, time.Second), 2, source, func(*stream.Subtask) func(time.Time) error {
		var last time.Time
		return func(due time.Time) error {
			if gap := due.Sub(last).Round(time.Microsecond); !last.IsZero() && gap != 2*time.Millisecond || time.Now().Before(due) {
				return fmt.Errorf("a record is due %v after the one before, and %v from now", gap, time.Until(due))
			}
			last = due
			return nil
		}
	}).Wait())
}

func TestAFastPaceGoesInBatches(t *testing.T) {
	const count = 50_000
	batches := map[time.Time]bool{}
	source := generator.Paced(count, 500_000, func(i uint64, _ time.Time) uint64 { return i })
	must(t, start(t, newRun(t, time.Second), 1, source, func(s *stream.Subtask) func(uint64) error {
		return func(uint64) error {
			batches[s.Now()] = true // Now is the start of the batch.
			return nil
		}
	}).Wait())
	// A slow machine only makes the batches larger.
	if len(batches) > count/100 {
		t.Errorf("%d records came in %d batches", count, len(batches))
	}
}

func discard(*stream.Subtask) func(uint64) error { return func(uint64) error { return nil } }

func TestARateOfZeroIsRefused(t *testing.T) {
	_, err := jobtest.Compile("test", func(job *stream.Job) {
		stream.Read(job, "in", generator.Paced(1, 0, func(i uint64, _ time.Time) uint64 { return i })).Write("out", discard)
	})
	if err == nil || !strings.Contains(err.Error(), "above zero") {
		t.Errorf("got %v", err)
	}
}

func BenchmarkRecord(b *testing.B) {
	must(b, start(b, newRun(b, time.Second), 1, generator.New(uint64(b.N), index), discard).Wait())
}
