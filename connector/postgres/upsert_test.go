//go:build connectors

package postgres_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
)

func TestTheLastWriteOfAKeyWinsThroughCrashesAndRescales(t *testing.T) {
	// The trigger sees every write, so it catches one that a later write would hide.
	r := newRig(t, `create table t (account uuid, day date, n integer, primary key (account, day));
		create function forward() returns trigger language plpgsql as $$ begin
			if new.n <= old.n then raise exception '% came after %', new.n, old.n; end if; return new; end $$;
		create trigger forward before update on t for each row execute function forward()`)
	type visit struct {
		Account string
		Day     time.Time
		N       int
	}
	const accounts = 20
	random, in := rand.New(rand.NewPCG(1, 2)), &feed[visit]{}
	want, n := make([]string, accounts), 0
	r.run.Interval = 5 * time.Millisecond
	for round := range 8 {
		r.start(1+random.IntN(4), in.upsertInto(r.table, "account", "day"))
		for range 4 {
			for range 200 {
				// These differ in Go, and are one key to the server.
				account := random.IntN(accounts)
				spelling := fmt.Sprintf("abcdef00-0000-0000-0000-%012d", account)
				if random.IntN(2) == 0 {
					spelling = strings.ToUpper(strings.ReplaceAll(spelling, "-", ""))
				}
				n++
				in.add(visit{spelling, time.Date(2026, 1, 1, random.IntN(24), 0, 0, 0, time.UTC), n})
				want[account] = fmt.Sprint(n)
			}
			r.until("some is written", func() bool { return r.Int("select coalesce(max(n), 0) from t") > n-400 })
		}
		if round%3 == 2 {
			r.must(r.attempt.Checkpoint(weirpb.Barrier_STOP))
		}
	}
	in.end()
	r.start(3, in.upsertInto(r.table, "account", "day"))
	r.must(r.wait())
	r.expect("select n from t order by account", want...)
	r.expect("select count(*) > 1 from weir_markers_v1", "t")
}

func TestAnUpsertLeavesOtherColumnsAlone(t *testing.T) {
	r := newRig(t, "create table t (id bigint primary key, note text, other text default 'new'); insert into t values (1, 'old', 'old')")
	r.must(r.try(feedOf(row{1, "a"}, row{2, "b"}, row{1, "c"}).upsertInto(r.table, "id")))
	r.newRun()
	type keyOnly struct{ ID int64 }
	r.must(r.try(feedOf(keyOnly{2}, keyOnly{3}, keyOnly{3}).upsertInto(r.table, "id")))
	r.expect("select * from t order by id", "1|c|old", "2|b|new", "3|NULL|new")
}

func TestWhenAKeysLastWriteIsRefusedTheOneBeforeStands(t *testing.T) {
	r := newRig(t, "create table t (id bigint primary key, note text check (note <> 'bad'))")
	r.table.Rejects = "rejects"
	in := feedOf(row{1, "first"})
	in.add(rows(2, 1000)...)
	in.add(row{1, "second"}, row{1, "bad"})
	r.must(r.try(in.upsertInto(r.table, "id")))
	r.expect("select note, count(*) from t group by 1 order by 1", "note|998", "second|1")
	r.expect("select record from rejects", `{"id":1,"note":"bad"}`)
}
