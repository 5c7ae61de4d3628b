//go:build connectors

package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/connector/postgres"
	"github.com/weirstream/weir/internal/jobtest"
	"github.com/weirstream/weir/internal/pgtest"
	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/taskmanager/local"
)

// server is shared by the tests that do not crash it.
var server *pgtest.Server

func TestMain(m *testing.M) {
	var err error
	server, err = pgtest.New()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer server.Close()
	m.Run()
}

// rig runs jobs in this process against a database of their own.
type rig struct {
	testing.TB
	*pgtest.Database
	table   postgres.Table
	run     *local.Run
	attempt *local.Attempt
	// awaited is the last attempt that a test let run to its end.
	awaited *local.Attempt
}

func newRig(t *testing.T, schema string) *rig {
	t.Parallel()
	return newRigOn(t, server, schema)
}

func newRigOn(t testing.TB, server *pgtest.Server, schema string) *rig {
	r := &rig{TB: t, Database: server.NewDatabase(t, schema)}
	r.table = postgres.Table{URL: r.URL, Password: pgtest.Secret, Name: "t"}
	r.run = local.NewRun(local.Options{
		Dir: t.TempDir(), Storage: storage.Memory(), SecretsDir: server.SecretsDir, Interval: time.Hour, Now: time.Now, Log: zap.NewNop(),
	})
	t.Cleanup(r.crash)
	return r
}

// start crashes the running attempt, if any, and starts the next.
func (r *rig) start(parallelism int, build func(*stream.Job)) {
	r.Helper()
	r.crash()
	graph, err := jobtest.Compile("test", build)
	if err != nil {
		r.Fatal(err)
	}
	r.attempt = r.run.Start(graph, parallelism, weirpb.Backend_HEAP)
}

func (r *rig) crash() {
	if r.attempt != nil {
		r.attempt.Kill()
	}
}

// try runs a job to its end.
func (r *rig) try(build func(*stream.Job)) error {
	r.Helper()
	r.start(1, build)
	return r.wait()
}

func (r *rig) wait() error {
	r.Helper()
	select {
	case <-r.attempt.Done():
	case <-time.After(2 * time.Minute):
		r.Fatalf("the job does not end: %q", r.attempt.Stats().GetTroubles())
	}
	r.awaited = r.attempt
	return r.attempt.Wait()
}

// failureOf returns nil unless a failure ended the attempt.
func failureOf(err error) *weirpb.Failure {
	failure, _ := errors.AsType[local.FailureError](err)
	return failure.Failure
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// until waits for a condition. It fails if the job ends meanwhile.
func (r *rig) until(what string, holds func() bool) {
	r.Helper()
	for began := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		select {
		case <-r.attempt.Done():
			if r.attempt != r.awaited && !holds() {
				r.Fatalf("the job ended with %v before %s", r.attempt.Wait(), what)
			}
		default:
		}
		if time.Since(began) > 2*time.Minute {
			r.Fatalf("gave up waiting until %s: %q", what, r.attempt.Stats().GetTroubles())
		}
	}
}

func (r *rig) untilRetrying(phrase string) {
	r.Helper()
	r.until("it retries for "+phrase, func() bool { return strings.Contains(fmt.Sprint(r.attempt.Stats().GetTroubles()), phrase) })
}

func (r *rig) untilRows(n int) {
	r.Helper()
	r.until("rows are written", func() bool { return r.Int("select count(*) from t") >= n })
}

func (r *rig) expect(query string, want ...string) {
	r.Helper()
	if got := r.Lines(query); !slices.Equal(got, want) {
		r.Errorf("%s\ngot  %d rows: %.2000s\nwant %d rows: %.2000s", query, len(got), fmt.Sprintf("%q", got), len(want), fmt.Sprintf("%q", want))
	}
}

// expectIDs checks that the table holds the ids from 0 up to n, once each.
func (r *rig) expectIDs(n int) {
	r.Helper()
	r.expect("select count(*), count(distinct id), min(id), max(id) + 1 from t", fmt.Sprintf("%d|%[1]d|0|%[1]d", n))
}

// feed is a replayable input of one split, which a test can add to until it ends it.
type feed[T any] struct {
	mu      sync.Mutex
	records []T
	ended   bool
}

func feedOf[T any](records ...T) *feed[T] { return &feed[T]{records: records, ended: true} }

func (f *feed[T]) add(records ...T) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.records = append(f.records, records...)
}

func (f *feed[T]) end() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.ended = true
}

func (f *feed[T]) List(_ context.Context, listing *stream.Listing[int]) error {
	listing.Add(stream.Split[int]{Name: "feed", Endless: true})
	return nil
}

func (f *feed[T]) Read(ctx context.Context, split stream.Split[int], out *stream.Output[T, int]) error {
	for at := split.Position; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		f.mu.Lock()
		rest, ended := f.records[at:], f.ended
		f.mu.Unlock()
		if err := out.EmitAll(rest, func(i int) int { return at + i + 1 }); err != nil || ended {
			return err
		}
		at += len(rest)
	}
	return ctx.Err()
}

func (f *feed[T]) stream(job *stream.Job) stream.Stream[T] {
	return stream.Read(job, "in", func(*stream.Subtask) stream.Reader[T, int] { return f })
}

func (f *feed[T]) appendTo(table postgres.Table) func(*stream.Job) {
	return func(job *stream.Job) { stream.Rebalance(f.stream(job)).Write("out", postgres.Append[T](table)) }
}

func (f *feed[T]) upsertInto(table postgres.Table, key ...string) func(*stream.Job) {
	return func(job *stream.Job) { postgres.Upsert(f.stream(job), "out", table, key...) }
}

func rows(from, to int) (rows []row) {
	for i := from; i < to; i++ {
		rows = append(rows, row{int64(i), "note"})
	}
	return rows
}

// newRun makes the next start that of a new job.
func (r *rig) newRun() {
	r.crash()
	options := r.run.Options
	options.Storage = storage.Memory()
	r.run = local.NewRun(options)
}

func (r *rig) ended() bool {
	select {
	case <-r.attempt.Done():
		return true
	default:
		return false
	}
}
