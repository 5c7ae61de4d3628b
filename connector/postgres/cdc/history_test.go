//go:build connectors

package cdc_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/pgtest"
	"github.com/weirstream/weir/stream"
)

// item counts its own updates, so a change that is missing or repeated shows.
type item struct {
	Shelf   string
	ID      int64
	Version int64
}

// The shelves sort in another order by their collation than by their bytes.
const itemsSchema = `create table t (shelf text collate "en-x-icu", id bigint, version bigint not null, primary key (shelf, id));
	insert into t select (array['a', 'B', 'c', 'D'])[i % 4 + 1], i, 0 from generate_series(0, 39999) i;`

const items = 40000

// randomWrite returns a transaction on the table of items. A row that gets a new key starts at version 0.
func randomWrite(random *rand.Rand) string {
	var statements []string
	for range 1 + random.IntN(4) {
		id := random.IntN(items)
		shelf := "aBcD"[id%4:][:1]
		where := fmt.Sprintf("where shelf = '%s' and id = %d", shelf, id)
		statements = append(statements, []string{
			"update t set version = version + 1 " + where,
			fmt.Sprintf("update t set version = version + 1 where shelf = '%s' and id between %d and %d", shelf, id, id+40),
			"delete from t " + where,
			fmt.Sprintf("insert into t values ('%s', %d, 0) on conflict do nothing", shelf, id),
			fmt.Sprintf("update t set shelf = '%c', id = %d + id, version = 0 %s", "aBcD"[random.IntN(4)], random.Int64N(1<<60), where),
		}[random.IntN(5)])
	}
	return "begin; " + strings.Join(statements, "; ") + []string{"; commit", "; commit", "; commit", "; rollback"}[random.IntN(4)]
}

// keepWriting runs random transactions on several connections until stop is called, and counts them.
func keepWriting(t *testing.T, db *pgtest.Database, next func(*rand.Rand) string) (done *atomic.Int64, stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	done = new(atomic.Int64)
	for seed := range uint64(3) {
		conn, random := db.Connect(), rand.New(rand.NewPCG(seed, 19))
		writers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
				_, err := conn.Exec(context.Background(), next(random))
				if err != nil && strings.Contains(err.Error(), "deadlock detected") {
					_, err = conn.Exec(context.Background(), "rollback")
				}
				if err != nil {
					t.Error(err)
					return
				}
				done.Add(1)
			}
		})
	}
	stop = func() {
		cancel()
		writers.Wait()
	}
	t.Cleanup(stop)
	return done, stop
}

// replay adds changes up, and fails at one that does not follow from those before it.
func replay(t *testing.T, changes []stream.Change[item]) []string {
	t.Helper()
	rows := map[item]int64{}
	for i, c := range changes {
		key := item{Shelf: c.Row.Shelf, ID: c.Row.ID}
		version, exists := rows[key]
		if c.Deleted && !exists || !c.Deleted && exists && c.Row.Version != version+1 {
			t.Fatalf("change %d is %+v, but before it the row's version is %d, and exists is %t", i, c, version, exists)
		}
		rows[key] = c.Row.Version
		if c.Deleted {
			delete(rows, key)
		}
	}
	var lines []string
	for key, version := range rows {
		lines = append(lines, fmt.Sprintf("%s|%d|%d", key.Shelf, key.ID, version))
	}
	return slices.Sorted(slices.Values(lines))
}

// expectWholeHistory makes a last change, and checks all changes up to it against the table.
func expectWholeHistory(t *testing.T, r *rig[item]) {
	t.Helper()
	r.Exec("insert into t values ('z', 0, 0)")
	r.checkpointUntil("the last row is in", func() bool {
		return slices.Contains(r.changes(), stream.Change[item]{Row: item{Shelf: "z"}})
	})
	if got, want := replay(t, r.changes()), slices.Sorted(slices.Values(r.Lines("table t"))); !slices.Equal(got, want) {
		t.Fatalf("the changes add up to %d rows, which are not the table's %d", len(got), len(want))
	}
}

// brake slows a job down once it has taken so many changes, so that a checkpoint falls soon after.
type brake struct{ left atomic.Int64 }

func (b *brake) onChange() {
	if b.left.Add(-1) < 0 {
		time.Sleep(5 * time.Millisecond)
	}
}

func (b *brake) reached() bool { return b.left.Load() < 0 }

func TestNoChangeIsMissedOrRepeatedThroughCrashesDuringTheCopyAndAfter(t *testing.T) {
	r, brake := newRig[item](t, itemsSchema), &brake{}
	r.onChange = brake.onChange
	done, stop := keepWriting(t, r.Database, randomWrite)
	// The short runs end while the rows that are copied catch up with the new snapshot.
	for _, changes := range []int64{3000, 9000, 5, 1, 10000, 20, 9000} {
		brake.left.Store(changes)
		r.start()
		r.until("the job has taken its changes", brake.reached)
		r.checkpoint()
		writes := done.Load()
		r.until("more is written", func() bool { return done.Load() > writes+30 })
		r.crash()
	}
	brake.left.Store(1 << 60)
	for range 3 {
		r.start()
		r.await(max(len(r.changes()), items) + 300)
	}
	stop()
	expectWholeHistory(t, r)
}

func TestACheckpointMayFallInsideATransaction(t *testing.T) {
	r, brake := newRig[item](t, itemsSchema+"delete from t where id >= 1000"), &brake{}
	r.start()
	r.await(1000)
	r.crash()
	r.onChange = brake.onChange
	r.Exec("update t set version = 1; update t set id = id + 1000, version = 0; update t set version = 1; delete from t where id % 2 = 0")
	for _, changes := range []int64{500, 701, 302} {
		brake.left.Store(changes)
		r.start()
		r.until("the job has taken its changes", brake.reached)
		r.checkpoint()
		r.crash()
	}
	brake.left.Store(1 << 60)
	r.start()
	expectWholeHistory(t, r)
	if got, want := len(r.changes()), 1000+1000+2000+1000+500+1; got != want {
		t.Errorf("there are %d changes, want %d", got, want)
	}
}

func TestAnOutageIsWaitedForDuringTheCopyAndAfterOverTLS(t *testing.T) {
	t.Parallel()
	own, brake := pgtest.Start(t), &brake{}
	if err := own.AllowReplication(); err != nil {
		t.Fatal(err)
	}
	r := newRigOn[item](t, own, itemsSchema)
	r.table.Connections = 1
	r.table.URL = strings.Replace(r.URL, "sslmode=disable", "sslmode=verify-full&sslrootcert="+own.AskForPlainPasswordsOverTLS(t), 1)
	outage := func() {
		own.Crash()
		brake.left.Store(1 << 60)
		r.until("the status shows the outage", func() bool { return strings.Contains(r.troubles(), "connection refused") })
		r.checkpoint()
		r.must(own.Resume())
		r.Exec("update t set version = version + 1 where id % 100 = 0; delete from t where id % 1000 = version")
		r.until("the status is clear", func() bool { return len(r.attempt.Stats().GetTroubles()) == 0 })
	}
	r.onChange = brake.onChange
	brake.left.Store(1000)
	r.start()
	r.until("the copy has begun", brake.reached)
	outage()
	r.await(items - 100)
	outage()
	expectWholeHistory(t, r)
}
