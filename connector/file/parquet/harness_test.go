package parquet

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/connector/generator"
	"github.com/weirstream/weir/internal/describe"
	"github.com/weirstream/weir/internal/jobtest"
	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/taskmanager/local"
)

// rig runs one job in this process, attempt after attempt.
type rig struct {
	*testing.T
	run   *local.Run
	build func(*stream.Job)
}

func newRig(t *testing.T, build func(*stream.Job)) rig {
	return rig{t, local.NewRun(local.Options{
		Dir: t.TempDir(), Storage: storage.Memory(), Memory: 64 << 20, Interval: time.Hour, Now: time.Now, Log: zap.NewNop(),
	}), build}
}

func (r rig) start(parallelism int) *local.Attempt {
	r.Helper()
	graph, err := jobtest.Compile("test", r.build)
	must(r, err)
	attempt := r.run.Start(graph, parallelism, weirpb.Backend_HEAP)
	r.Cleanup(attempt.Kill)
	return attempt
}

// fails runs the job to a failure with all the phrases, and tells the run to skip what it offers to.
func (r rig) fails(phrases ...string) {
	r.Helper()
	err := r.start(1).Wait()
	wantError(r, err, phrases...)
	failure, _ := errors.AsType[local.FailureError](err)
	r.run.Skip = append(r.run.Skip, failure.Skip)
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until", what)
		}
	}
}

// collected is what a job's subtasks have given to a sink.
type collected[T any] struct {
	mu      sync.Mutex
	records []T
}

func (c *collected[T]) sink(*stream.Subtask) func(T) error {
	return func(record T) error {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.records = append(c.records, record)
		return nil
	}
}

func (c *collected[T]) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.records)
}

func from[T any](job *stream.Job, records []T) stream.Stream[T] {
	return stream.Read(job, "in", generator.New(uint64(len(records)), func(i uint64) T { return records[i] }))
}

// write runs a sink, and returns the one file that it writes and the reasons of its rejects.
func write[T any](t *testing.T, records []T, options ...file.SinkOption[T]) (path string, rejects []string) {
	t.Helper()
	var bad collected[stream.Reject]
	dir := t.TempDir()
	must(t, newRig(t, func(job *stream.Job) {
		side := stream.NewSide[stream.Reject](job)
		from(job, records).Write("out", Sink(dir, options...), stream.RejectsTo(side))
		side.Stream().Write("bad", bad.sink)
	}).start(1).Wait())
	for _, reject := range bad.records {
		rejects = append(rejects, reject.Reason)
	}
	return onlyFile(t, dir), rejects
}

func onlyFile(t *testing.T, dir string) string {
	t.Helper()
	names, err := os.ReadDir(dir)
	if err != nil || len(names) != 1 || filepath.Ext(names[0].Name()) != ".parquet" {
		t.Fatalf("the output is %v, %v", names, err)
	}
	return filepath.Join(dir, names[0].Name())
}

// read runs a source, and returns its records and its rejects.
func read[T any](t *testing.T, path string) ([]T, []stream.Reject, error) {
	t.Helper()
	var good collected[T]
	var bad collected[stream.Reject]
	err := newRig(t, func(job *stream.Job) {
		side := stream.NewSide[stream.Reject](job)
		stream.Read(job, "in", Source[T](path), stream.RejectsTo(side)).Write("out", good.sink)
		side.Stream().Write("bad", bad.sink)
	}).start(1).Wait()
	return good.records, bad.records, err
}

func mustRead[T any](t *testing.T, path string) []T {
	t.Helper()
	records, rejects, err := read[T](t, path)
	if err != nil || len(rejects) > 0 {
		t.Fatalf("reading %s gives the error %v and %d rejects: %.500v", path, err, len(rejects), rejects)
	}
	return records
}

func equal[T any](t *testing.T, got, want []T) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if !reflect.DeepEqual(got[i], want[i]) {
			t.Fatalf("record %d is\n%.2000s, and should be\n%.2000s", i, describe.Value(got[i]), describe.Value(want[i]))
		}
	}
	if len(got) != len(want) {
		t.Fatalf("got %d records, and want %d", len(got), len(want))
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Fatalf("got the error %v, and want one with %q", err, phrase)
		}
	}
}
