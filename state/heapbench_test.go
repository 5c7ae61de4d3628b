package state_test

import (
	"math/rand/v2"
	"runtime/debug"
	"testing"

	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/state/heap"
)

// BenchmarkLargeHeapRestore restores 5 million keys of 200 random bytes from local copies, into memory that is fresh
// from the system, as a new worker does. The snapshot is a full copy and eight checkpoints that each change 1% of the keys.
func BenchmarkLargeHeapRestore(b *testing.B) {
	const keys = 5_000_000
	s := newDiskSite(b)
	// The harness would keep each table until the benchmark ends.
	start := func(from state.Source) (*subtask[int], *state.Value[[]byte]) {
		task := newSubtask[int](s, 0, 1)
		value := state.NewValue(task.Table, spec[[]byte]("value"))
		task.backend, from.Copies = heap.New(task.Table, state.Env{Copies: s.copies, Name: "op", Dir: s.dir}), s.copies
		check(b, task.backend.Restore(b.Context(), from))
		return task, value
	}
	saved := func() (saved state.Source) {
		task, value := start(saved)
		random, data := rand.NewChaCha8([32]byte{}), make([]byte, 200)
		write := func(n int, key func(int) int) {
			task.each(n, key, func(int) {
				_, _ = random.Read(data)
				value.Set(data)
			}, func() {})
			saved = save(task)
		}
		write(keys, func(i int) int { return i })
		for range 8 {
			write(keys/100, func(int) int { return rand.IntN(keys) })
		}
		return saved
	}()
	for b.Loop() {
		b.StopTimer()
		debug.FreeOSMemory()
		b.StartTimer()
		start(saved)
	}
}
