package streamtest

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/stream/graph"
	"github.com/weirstream/weir/taskmanager/local"
	"github.com/weirstream/weir/taskmanager/task"
)

const memory = 64 << 20

// Job is a job under test. It starts with the first step. Use it from the test's own goroutine.
type Job struct {
	t        testing.TB
	build    func(*stream.Job)
	scenario scenario
	// first is the run to compare with, if this is not it.
	first *Job
	steps []step

	swaps   graph.Swaps
	sources []source
	sinks   []sink
	wall    atomic.Int64

	storage *failingStorage
	run     *local.Run
	graph   *task.Graph
	// built is what graph was compiled from.
	built   *graph.Graph
	attempt *local.Attempt // nil after a crash
	starts  int
	ended   bool

	// barrier is that of the latest step, and failure how that step failed the job, if it did.
	barrier weirpb.Barrier_Kind
	failure error
	// trying is set during Try.
	trying   bool
	restarts int

	// counts holds what the steps so far have added to each counter.
	counts map[string]int64
	// counted is the running attempt's share of that.
	counted *weirpb.Stats

	mu      sync.Mutex
	entries map[string]int // as of the last checkpoint
}

func newJob(t testing.TB, build func(*stream.Job), s scenario, first *Job) *Job {
	j := &Job{t: t, build: build, scenario: s, first: first, storage: &failingStorage{Storage: storage.Memory()}}
	j.swaps, j.counts = graph.Swaps{}, map[string]int64{}
	j.wall.Store(time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC).UnixMicro())
	j.run = local.NewRun(local.Options{
		Dir: t.TempDir(), SecretsDir: t.TempDir(), Storage: j.storage, Memory: memory,
		Interval: 365 * 24 * time.Hour, Now: j.Now, TrustsTimestamps: true, IgnoresAsks: true, Log: zap.NewNop(),
	})
	return j
}

// Now returns the job's wall clock. It starts at midnight UTC on 1 January 2000, or where
// [Job.SetClock] says, and only [Job.AdvanceClock] moves it.
func (j *Job) Now() time.Time { return time.UnixMicro(j.wall.Load()).UTC() }

// SetClock sets the wall clock, before the first step. Timestamps are then checked against the clock as in
// production: see [stream.MaxAhead]. In a test that does not set the clock, every timestamp moves the watermark.
func (j *Job) SetClock(t time.Time) {
	j.t.Helper()
	if j.starts > 0 {
		j.t.Fatalf("SetClock(%v): call it before the first step, and AdvanceClock after", t)
	}
	j.wall.Store(t.UnixMicro())
	j.run.TrustsTimestamps = false
}

// AdvanceClock is a step that moves the wall clock, which wall timers and [stream.TTL] follow.
func (j *Job) AdvanceClock(d time.Duration) {
	j.t.Helper()
	if d < 0 {
		j.t.Fatalf("AdvanceClock(%v): the clock cannot go back", d)
	}
	j.mustStep(fmt.Sprintf("AdvanceClock(%v)", d), weirpb.Barrier_SETTLED, func() { j.wall.Add(d.Microseconds()) })
}

// AdvanceWatermark is a step that moves event time to t on every input, as if
// each had promised that no earlier record follows. Records move it too, as in production.
func (j *Job) AdvanceWatermark(t time.Time) {
	j.t.Helper()
	j.mustStep(fmt.Sprintf("AdvanceWatermark(%v)", t), weirpb.Barrier_SETTLED, func() {
		for _, s := range j.sources {
			s.promise(t)
		}
	})
}

// End is the last step. It ends all input, so that every window and timer fires.
func (j *Job) End() {
	j.t.Helper()
	j.mustStep("End()", weirpb.Barrier_FINAL, func() {})
}

// Crash kills the job. The next step restores it from the checkpoint of the step before.
func (j *Job) Crash() { j.kill() }

// SetSecret gives a [stream.Secret] its value.
func (j *Job) SetSecret(name stream.Secret, value string) {
	j.t.Helper()
	if err := os.WriteFile(filepath.Join(j.run.SecretsDir, string(name)), []byte(value), 0o600); err != nil {
		j.t.Fatal(err)
	}
}

// State returns how many entries each keyed state and timer holds, by
// "operator/state". An entry is a value, a list's element, a map's entry or a
// timer that is set. States with none are left out.
func (j *Job) State() map[string]int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return maps.Clone(j.entries)
}

// ExpectNoState fails the test if any keyed state or timer holds an entry.
func (j *Job) ExpectNoState() {
	j.t.Helper()
	if left := j.State(); len(left) > 0 {
		j.t.Fatalf("entries are left in state: %v", left)
	}
}

// Counter returns the total of an operator's counter, such as "late". Steps that a crash undid do not count.
func (j *Job) Counter(operator, name string) int64 { return j.counts[operator+"/"+name] }
