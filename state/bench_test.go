package state_test

import (
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/state"
)

func newDiskSite(tb testing.TB) *site {
	s := newSite(tb)
	s.storage = storage.Dir(filepath.Join(s.dir, "storage"))
	s.loseCopies()
	return s
}

// each handles the keys that key gives for 0 to n, in runs.
func (t *subtask[K]) each(n int, key func(i int) K, handle func(i int), afterRun func()) {
	var keys [state.MaxRun]K
	for first := 0; first < n; first += len(keys) {
		run := keys[:min(len(keys), n-first)]
		for i := range run {
			run[i] = key(first + i)
		}
		t.keys.Resolve(run)
		for i := range run {
			t.keys.Select(i)
			handle(first + i)
		}
		t.keys.Deselect()
		afterRun()
		t.Maintain()
	}
}

func (c counter) count(n int, key func(int) int) {
	c.each(n, key, func(int) {
		n, _ := c.value.Get()
		c.value.Set(n + 1)
	}, func() {})
}

// BenchmarkCheckpoint reports, for 10 million keys on heap, the longest pause at
// a barrier, and the upload after 1% of the keys change as a share of a full one.
func BenchmarkCheckpoint(b *testing.B) {
	const keys = 10_000_000
	c := startCounter(newDiskSite(b), onHeap, 0, 1, state.Source{})
	c.count(keys, func(i int) int { return i })
	var pause time.Duration
	checkpoint := func() int64 {
		start := time.Now()
		frozen := c.freeze()
		pause = max(pause, time.Since(start))
		_, uploaded := c.upload(frozen)
		return uploaded
	}
	full, deltas := checkpoint(), int64(0)
	for b.Loop() {
		c.count(keys/100, func(int) int { return rand.IntN(keys) })
		deltas += checkpoint()
	}
	b.ReportMetric(pause.Seconds()*1000, "pause-ms")
	b.ReportMetric(100*float64(deltas)/float64(b.N)/float64(full), "%-of-full")
}

// BenchmarkRestore restores 500,000 keys from a full copy and a change to all of them.
func BenchmarkRestore(b *testing.B) {
	for _, on := range []setup{onHeap, onPebble} {
		b.Run(on.name, func(b *testing.B) {
			c := startCounter(newDiskSite(b), on, 0, 1, state.Source{})
			var saved state.Source
			for range 2 {
				c.count(500_000, func(i int) int { return i })
				saved = save(c.subtask)
			}
			for b.Loop() {
				check(b, startCounter(c.site, on, 0, 1, saved).backend.Close())
			}
		})
	}
}

// recordsPerCheckpoint is about what a subtask handles between checkpoints at full speed.
const recordsPerCheckpoint = 8 << 20

// benchRecords measures one subtask's cost for a record, with its checkpoints.
// declare returns the handler for record i, and one for timers that are due at its time.
func benchRecords[K comparable](b *testing.B, memory int64, key func(random uint64) K, declare func(*subtask[K]) (handle func(i int), fire func())) {
	for _, on := range []setup{onHeap, {"pebble", onPebble.open, memory}} {
		b.Run(on.name, func(b *testing.B) {
			task, random := newSubtask[K](newDiskSite(b), 0, 1), rand.NewPCG(1, 2)
			handle, fire := declare(task)
			task.start(on, state.Source{})
			for done := 0; done < b.N; done += recordsPerCheckpoint {
				task.each(min(recordsPerCheckpoint, b.N-done), func(int) K { return key(random.Uint64()) }, func(i int) {
					task.clock.Record = int64(done+i) / 100 * 2000
					handle(done + i)
				}, fire)
				save(task)
			}
		})
	}
}

func among(keys uint64) func(uint64) uint64 {
	return func(random uint64) uint64 { return random >> 32 * keys >> 32 }
}

func counting[K comparable](task *subtask[K]) (func(int), func()) {
	count := state.NewValue(task.Table, spec[uint64]("count"))
	return func(int) {
		n, _ := count.Get()
		count.Set(n + 1)
	}, func() {}
}

func BenchmarkCount(b *testing.B) { benchRecords(b, 600<<20, among(500_000), counting) }

func BenchmarkColdCount(b *testing.B) { benchRecords(b, 150<<20, among(50_000_000), counting) }

func BenchmarkWords(b *testing.B) {
	words := make([]string, 1<<19)
	for i := range words {
		words[i] = "w" + strconv.Itoa(i)
	}
	benchRecords(b, 600<<20, func(r uint64) string { return words[r>>8&(2<<(r&0xff%19)-1)] }, counting)
}

func BenchmarkVisits(b *testing.B) {
	benchRecords(b, 600<<20, among(100_000), func(task *subtask[uint64]) (func(int), func()) {
		pages, times := state.NewMap(task.Table, keyOf[int](), spec[uint64]("pages")), state.NewList(task.Table, spec[int64]("times"))
		return func(i int) {
			n, _ := pages.Get(i % 8)
			pages.Set(i%8, n+1)
			times.Append(task.clock.Record)
		}, func() {}
	})
}

func firing(task *subtask[uint64], timer *state.Timer, fire func(at int64)) func() {
	return func() {
		for at, ok := timer.Fire(task.clock.Record); ok; at, ok = timer.Fire(task.clock.Record) {
			fire(at)
			task.keys.Deselect()
		}
	}
}

func BenchmarkSliding(b *testing.B) {
	const slide, size = 2_000_000, 10_000_000
	benchRecords(b, 600<<20, among(50_000), func(task *subtask[uint64]) (func(int), func()) {
		panes, timer := state.NewMap(task.Table, keyOf[int64](), spec[int]("panes")), state.NewTimer(task.Table, "end", false)
		handle := func(i int) {
			pane := task.clock.Record / slide * slide
			sum, _ := panes.Get(pane)
			panes.Set(pane, sum+i)
			if _, set := timer.Get(); !set {
				timer.Set(pane + slide)
			}
		}
		return handle, firing(task, timer, func(end int64) {
			panes.Delete(end - size)
			for range panes.All() {
				timer.Set(end + slide)
			}
		})
	})
}

func BenchmarkSession(b *testing.B) {
	benchRecords(b, 600<<20, among(100_000), func(task *subtask[uint64]) (func(int), func()) {
		sums, timer := state.NewValue(task.Table, spec[int]("sum")), state.NewTimer(task.Table, "end", false)
		return func(i int) {
			sum, _ := sums.Get()
			sums.Set(sum + i)
			timer.Set(task.clock.Record + 1_999_000)
		}, firing(task, timer, func(int64) { sums.Clear() })
	})
}
