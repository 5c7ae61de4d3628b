//go:build connectors

package cdc_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/connector/postgres/cdc"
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
	if err == nil {
		defer server.Close()
		err = server.AllowReplication()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
}

// rig runs a job in this process that reads table t of its own database, and keeps the changes that are committed.
// The job takes a checkpoint only when the test does.
type rig[T any] struct {
	testing.TB
	*pgtest.Database
	table   cdc.Table
	run     *local.Run
	attempt *local.Attempt
	// onChange, if set, is called in the job for each change.
	onChange func()

	mu        sync.Mutex
	marker    stream.Marker
	committed []stream.Change[T]
}

func newRig[T any](t *testing.T, schema string) *rig[T] {
	t.Parallel()
	return newRigOn[T](t, server, schema)
}

func newRigOn[T any](t testing.TB, server *pgtest.Server, schema string) *rig[T] {
	r := &rig[T]{TB: t, Database: server.NewDatabase(t, schema)}
	r.table = cdc.Table{URL: r.URL, Password: pgtest.Secret, Name: "t", Slot: newSlotName()}
	r.run = local.NewRun(local.Options{
		Dir: t.TempDir(), Storage: storage.Memory(), SecretsDir: server.SecretsDir, Interval: time.Hour, Now: time.Now, Log: zap.NewNop(),
	})
	t.Cleanup(func() {
		r.crash()
		r.dropSlot()
	})
	return r
}

func newSlotName() string { return fmt.Sprint("slot_", rand.Uint64()) }

// ofSlot returns a query for an expression on the job's row of pg_replication_slots.
func (r *rig[T]) ofSlot(expression string) string {
	return fmt.Sprintf("select %s from pg_replication_slots where slot_name = '%s'", expression, r.table.Slot)
}

func (r *rig[T]) awaitFreeSlot() {
	for slices.Equal(r.Lines(r.ofSlot("active")), []string{"t"}) {
		time.Sleep(5 * time.Millisecond)
	}
}

// dropSlot waits until the slot is free.
func (r *rig[T]) dropSlot() {
	r.Exec(fmt.Sprintf(`do $$ begin loop
		begin
			perform from (%s) dropped; return;
		exception when object_in_use then perform pg_sleep(0.01); end;
	end loop; end $$`, r.ofSlot("pg_drop_replication_slot(slot_name)")))
}

func (r *rig[T]) read(job *stream.Job, options ...stream.ConnectorOption) stream.Stream[stream.Change[T]] {
	return stream.Read(job, "in", cdc.Source[T](r.table), options...)
}

// keep ends a stream in the rig's list of committed changes.
func (r *rig[T]) keep(changes stream.Stream[stream.Change[T]]) {
	changes.Write("out", stream.Staged(func(*stream.Subtask) stream.BatchWriter[stream.Change[T]] {
		return func(_ context.Context, marker stream.Marker, batch []stream.Change[T]) error {
			r.mu.Lock()
			defer r.mu.Unlock()
			if marker.After(r.marker) {
				r.marker, r.committed = marker, append(r.committed, batch...)
			}
			return nil
		}
	}))
}

func (r *rig[T]) changes() []stream.Change[T] {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.committed)
}

// start crashes the running attempt, if any, and starts the next.
func (r *rig[T]) start() {
	r.Helper()
	r.startJob(func(job *stream.Job) {
		r.keep(stream.Map(r.read(job), func(c stream.Change[T]) stream.Change[T] {
			if r.onChange != nil {
				r.onChange()
			}
			return c
		}))
	})
}

func (r *rig[T]) startJob(build func(*stream.Job)) {
	r.Helper()
	r.crash()
	graph, err := jobtest.Compile("test", build)
	r.must(err)
	r.attempt = r.run.Start(graph, 1, weirpb.Backend_HEAP)
}

func (r *rig[T]) crash() {
	if r.attempt != nil {
		r.attempt.Kill()
	}
}

func (r *rig[T]) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig[T]) checkpoint() {
	r.Helper()
	r.must(r.attempt.Checkpoint(weirpb.Barrier_PERIODIC))
}

const patience = 2 * time.Minute

func (r *rig[T]) until(what string, holds func() bool) {
	r.Helper()
	for began := time.Now(); !holds(); time.Sleep(20 * time.Millisecond) {
		select {
		case <-r.attempt.Done():
			r.Fatalf("the job ended with %v before %s", r.attempt.Wait(), what)
		default:
		}
		if time.Since(began) > patience {
			r.Fatalf("gave up waiting until %s: %q", what, r.attempt.Stats().GetTroubles())
		}
	}
}

// checkpointUntil takes checkpoints until a condition holds.
func (r *rig[T]) checkpointUntil(what string, holds func() bool) {
	r.Helper()
	r.until(what, func() bool {
		r.checkpoint()
		return holds()
	})
}

// await returns all committed changes, once there are at least n.
func (r *rig[T]) await(n int) []stream.Change[T] {
	r.Helper()
	r.checkpointUntil(fmt.Sprint(n, " changes are committed"), func() bool { return len(r.changes()) >= n })
	return r.changes()
}

// expect checks all changes so far. Each is a row as fmt prints it, with a minus before a deletion.
func (r *rig[T]) expect(want ...string) {
	r.Helper()
	var got []string
	for _, c := range r.await(len(want)) {
		text := fmt.Sprint(c.Row)
		if c.Deleted {
			text = "-" + text
		}
		got = append(got, text)
	}
	if !slices.Equal(got, want) {
		r.Fatalf("got  %.200q\nwant %.200q", got, want)
	}
}

// expectFailure waits for the job to fail for good, and returns the position that would skip the cause.
func (r *rig[T]) expectFailure(phrases ...string) (skip string) {
	r.Helper()
	select {
	case <-r.attempt.Done():
	case <-time.After(patience):
		r.Fatalf("the job does not fail: %q", r.attempt.Stats().GetTroubles())
	}
	err := r.attempt.Wait()
	failure, _ := errors.AsType[local.FailureError](err)
	if failure.GetKind() != weirpb.Failure_FATAL {
		r.Errorf("want a fatal failure, got: %v", err)
	}
	for _, phrase := range phrases {
		if !strings.Contains(fmt.Sprint(err), phrase) {
			r.Errorf("want an error with %q, got: %v", phrase, err)
		}
	}
	return failure.GetSkip()
}

// metric returns the value of a counter or gauge, or -1 if there is none yet.
func (r *rig[T]) metric(name string) int64 {
	for _, task := range r.attempt.Stats().GetTasks() {
		for _, counter := range task.Counters {
			if counter.Name == name {
				return counter.Value
			}
		}
	}
	return -1
}

func (r *rig[T]) troubles() string { return fmt.Sprint(r.attempt.Stats().GetTroubles()) }

// note is the row of most tests.
type note struct {
	ID   int64
	Text string
}

const notes = `create table t (id bigint primary key, text text not null); alter table t replica identity full;
	insert into t values (1, 'a'), (2, 'b');`

// startNotes returns a rig whose job has committed the first copy.
func startNotes(t *testing.T) *rig[note] {
	r := newRig[note](t, notes)
	r.start()
	r.expect("{1 a}", "{2 b}")
	return r
}
