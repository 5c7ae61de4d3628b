package stream_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/jobtest"
	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/taskmanager/local"
	"github.com/weirstream/weir/taskmanager/task"
)

// rig runs jobs in this process, one attempt after another.
type rig struct {
	testing.TB
	run     *local.Run
	attempt *local.Attempt
	backend weirpb.Backend
}

func newRig(t testing.TB, interval time.Duration) *rig {
	r := &rig{TB: t, backend: weirpb.Backend_HEAP, run: local.NewRun(local.Options{
		Dir: t.TempDir(), Storage: storage.Memory(), Memory: 64 << 20, Interval: interval, Now: time.Now, Log: zap.NewNop(),
	})}
	t.Cleanup(r.crash)
	return r
}

func compile(t testing.TB, build func(*stream.Job)) *task.Graph {
	t.Helper()
	graph, err := jobtest.Compile("test", build)
	if err != nil {
		t.Fatal(err)
	}
	return graph
}

// start crashes the running attempt, if any, and starts the next.
func (r *rig) start(parallelism int, build func(*stream.Job)) {
	r.Helper()
	r.crash()
	r.attempt = r.run.Start(compile(r, build), parallelism, r.backend)
}

func (r *rig) crash() {
	if r.attempt != nil {
		r.attempt.Kill()
	}
}

func (r *rig) checkpoint(kind weirpb.Barrier_Kind) {
	r.Helper()
	if err := r.attempt.Checkpoint(kind); err != nil {
		r.Fatalf("%v checkpoint: %v", kind, err)
	}
}

func (r *rig) finish() {
	r.Helper()
	if err := r.attempt.Wait(); err != nil {
		r.Fatal(err)
	}
}

// until waits for a condition, while the attempt runs.
func (r *rig) until(what string, holds func() bool) {
	r.Helper()
	for deadline := time.After(2 * time.Minute); !holds(); {
		select {
		case <-r.attempt.Done():
			if !holds() {
				r.Fatalf("the job ended with %v before %s", r.attempt.Wait(), what)
			}
		case <-deadline:
			r.Fatalf("gave up waiting until %s", what)
		case <-time.After(time.Millisecond):
		}
	}
}

// topic is a replayable input with partitions, which a test can add to until it closes it.
type topic[T any] struct {
	mu         sync.Mutex
	partitions [][]T
	read       []int
	closed     []bool
	changed    chan struct{}
}

func newTopic[T any](partitions int) *topic[T] {
	return &topic[T]{partitions: make([][]T, partitions), read: make([]int, partitions), closed: make([]bool, partitions), changed: make(chan struct{})}
}

// closedTopic returns a topic that holds the records, dealt out among its partitions.
func closedTopic[T any](partitions int, records ...T) *topic[T] {
	t := newTopic[T](partitions)
	for i, record := range records {
		t.partitions[i%partitions] = append(t.partitions[i%partitions], record)
	}
	t.close()
	return t
}

func (t *topic[T]) change(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f()
	close(t.changed)
	t.changed = make(chan struct{})
}

func (t *topic[T]) add(partition int, records ...T) {
	t.change(func() { t.partitions[partition] = append(t.partitions[partition], records...) })
}

func (t *topic[T]) close() {
	for i := range t.closed {
		t.closePartition(i)
	}
}

func (t *topic[T]) closePartition(i int) { t.change(func() { t.closed[i] = true }) }

// drained reports whether the running attempt has emitted all that was added.
func (t *topic[T]) drained() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, records := range t.partitions {
		if t.read[i] < len(records) {
			return false
		}
	}
	return true
}

func (t *topic[T]) source(*stream.Subtask) stream.Reader[T, int] {
	t.change(func() { clear(t.read) })
	return t
}

func (t *topic[T]) List(_ context.Context, listing *stream.Listing[int]) error {
	for _, known := range listing.Known {
		t.change(func() { t.read[known.Index] = known.Position })
	}
	for i := range t.closed {
		listing.Add(stream.Split[int]{Name: "topic", Index: i, Endless: true})
	}
	return nil
}

func (t *topic[T]) Read(ctx context.Context, split stream.Split[int], out *stream.Output[T, int]) error {
	for at := split.Position; ; {
		t.mu.Lock()
		t.read[split.Index] = at
		rest, closed, changed := t.partitions[split.Index][at:], t.closed[split.Index], t.changed
		t.mu.Unlock()
		rest = rest[:min(len(rest), 100)]
		if len(rest) > 0 {
			if err := out.EmitAll(rest, func(i int) int { return at + i + 1 }); err != nil {
				return err
			}
			at += len(rest)
			continue
		}
		if closed {
			return nil
		}
		if err := out.CaughtUp(); err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// book is an exactly-once sink in memory.
type book[T any] struct {
	mu      sync.Mutex
	records []T
	markers map[string]stream.Marker
	// before and after, if set, run around each write, and may fail it.
	before, after func(context.Context) error
}

func (b *book[T]) sink() stream.Sink[T] {
	return stream.Staged(func(*stream.Subtask) stream.BatchWriter[T] { return b.write })
}

func (b *book[T]) write(ctx context.Context, marker stream.Marker, records []T) error {
	if b.before != nil {
		if err := b.before(ctx); err != nil {
			return err
		}
	}
	b.mu.Lock()
	if b.markers == nil {
		b.markers = map[string]stream.Marker{}
	}
	if sequence := fmt.Sprint(marker.Run, marker.Sink, marker.Subtask); marker.After(b.markers[sequence]) {
		b.markers[sequence], b.records = marker, append(b.records, records...)
	}
	b.mu.Unlock()
	if b.after != nil {
		return b.after(ctx)
	}
	return nil
}

func (b *book[T]) all() []T {
	b.mu.Lock()
	defer b.mu.Unlock()
	return append([]T(nil), b.records...)
}

func (b *book[T]) len() int { return len(b.all()) }

// same fails the test unless got and want hold the same records, in any order.
func same[T comparable](t testing.TB, got, want []T) {
	t.Helper()
	surplus := map[T]int{}
	for _, record := range got {
		surplus[record]++
	}
	for _, record := range want {
		surplus[record]--
	}
	for record, n := range surplus {
		if n != 0 {
			t.Fatalf("got %d records and want %d: %+v is there %+d times too often", len(got), len(want), record, n)
		}
	}
}

func identity[T any](v T) T { return v }

func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

type tally struct {
	Key string
	N   int64
}

// count emits the running count of each record's key.
func count[T any](s *stream.Scope[string], emit func(tally)) func(T) error {
	seen := stream.NewValue[int64](s, "seen")
	return func(T) error {
		n, _ := seen.Get()
		seen.Set(n + 1)
		emit(tally{s.Key(), n + 1})
		return nil
	}
}

func tallies[T any](records []T, key func(T) string) (want []tally) {
	counts := map[string]int64{}
	for _, record := range records {
		counts[key(record)]++
		want = append(want, tally{key(record), counts[key(record)]})
	}
	return want
}

func discard[T any](*stream.Subtask) func(T) error { return func(T) error { return nil } }

// failOnce returns a hook of a book that fails its first call.
func failOnce() func(context.Context) error {
	var failed atomic.Bool
	return func(context.Context) error {
		if failed.Swap(true) {
			return nil
		}
		return errors.New("crash")
	}
}

// waitFor returns a call that returns its record once the channel is closed.
func waitFor[T any](release <-chan struct{}) func(context.Context, T) (T, error) {
	return func(ctx context.Context, record T) (T, error) {
		select {
		case <-release:
		case <-ctx.Done():
		}
		return record, ctx.Err()
	}
}
