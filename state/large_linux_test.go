package state_test

import (
	"flag"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"syscall"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/state"
)

var largeMiB = flag.Int("large", 0, "run TestLargeState with this many MiB of state")

const (
	workerMemory = 512 << 20
	blobBytes    = 1 << 10
)

type blob [blobBytes]byte

// blobOf cannot be compressed.
func blobOf(key int) (b blob) {
	_, _ = rand.NewChaCha8([32]byte{byte(key), byte(key >> 8), byte(key >> 16), byte(key >> 24)}).Read(b[:])
	return b
}

type blobTask struct {
	*subtask[int]
	blobs *state.Value[blob]
}

// TestLargeState writes, checkpoints, recovers and rescales on pebble within the memory of one small worker.
func TestLargeState(t *testing.T) {
	if *largeMiB == 0 {
		t.Skip("needs -large; see make test-large-state")
	}
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(workerMemory))
	s, keys := newDiskSite(t), *largeMiB<<20/blobBytes
	// Each key is written once, in a scattered order.
	task, saved := startBlobs(s, 0, 1, state.Source{}), state.Source{}
	const step, prime = 100_000, 1_000_000_007
	for done := 0; done < keys; done += step {
		key := func(i int) int { return (done + i) * prime % keys }
		task.each(min(step, keys-done), key, func(i int) {
			task.blobs.Get()
			task.blobs.Set(blobOf(key(i)))
		}, func() {})
		saved = save(task.subtask)
		s.keepOnly(saved.Snapshots[0].Files)
	}
	check(t, task.backend.Close())
	logPeak(t, "written")

	task = startBlobs(s, 0, 1, saved)
	logPeak(t, "recovered")
	task.verify(t, keys)
	saved = save(task.subtask)
	check(t, task.backend.Close())

	halves := []blobTask{startBlobs(s, 0, 2, saved), startBlobs(s, 1, 2, saved)}
	logPeak(t, "rescaled")
	total := 0
	for _, half := range halves {
		half.verify(t, keys)
		save(half.subtask)
		for _, n := range half.Entries() {
			total += n
		}
	}
	if peak := logPeak(t, "verified"); total != keys || peak > workerMemory*5/4 {
		t.Fatalf("%d keys of %d are left, and the peak was %d MiB", total, keys, peak>>20)
	}
}

func startBlobs(s *site, index, parallelism int, from state.Source) blobTask {
	t := newSubtask[int](s, index, parallelism)
	task := blobTask{t, state.NewValue(t.Table, spec[blob]("blobs"))}
	t.start(setup{"", onPebble.open, workerMemory * 6 / 10 / int64(parallelism)}, from)
	return task
}

// verify reads a sample of the keys that is larger than the cache.
func (b blobTask) verify(t *testing.T, keys int) {
	for key := 0; key < keys; key += 1 + keys/300_000 {
		if group := keyOf[int]().Group(key); b.Groups().Contains(group) {
			b.use(key)
			if got, _ := b.blobs.Get(); got != blobOf(key) {
				t.Fatalf("key %d has the wrong value", key)
			}
		}
	}
}

// keepOnly deletes all other files, as the collector and the TaskManager do.
func (s *site) keepOnly(files []*weirpb.File) {
	check(s.tb, s.copies.Prune(files))
	for _, object := range must(s.storage.List(s.tb.Context(), "")) {
		if !slices.ContainsFunc(files, func(f *weirpb.File) bool { return f.Name == object.Name }) {
			check(s.tb, s.storage.Delete(s.tb.Context(), object.Name))
		}
	}
}

// logPeak returns the most memory that the process has had resident.
func logPeak(t *testing.T, stage string) int64 {
	var usage syscall.Rusage
	check(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	t.Logf("%s: peak %d MiB, %v of CPU", stage, usage.Maxrss>>10, time.Duration(usage.Utime.Nano()+usage.Stime.Nano()).Round(time.Second))
	return usage.Maxrss << 10
}
