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

func TestUpdatesDrawNoNumbers(t *testing.T) {
	for name, column := range map[string]string{
		"serial": "smallserial", "identity": "smallint generated always as identity", "function": "smallint default next_number()", "domain": "number",
	} {
		t.Run(name, func(t *testing.T) {
			// The trigger shows that an update is still what "on conflict" makes of an insert.
			r := newRig(t, `create sequence numbers; create domain number as smallint default nextval('numbers');
				create function next_number() returns smallint language sql as $$ select nextval('numbers') $$;
				create table t (id bigint primary key, note text check (note <> 'BAD'), n `+column+` unique);
				create function shout() returns trigger language plpgsql as $$ begin new.note = upper(new.note); return new; end $$;
				create trigger shout before insert on t for each row execute function shout()`)
			r.table.Rejects = "rejects"
			for _, in := range []*feed[row]{
				feedOf(row{1, "a"}, row{2, "a"}),
				feedOf(row{1, "b"}, row{2, "b"}, row{1, "c"}),
				feedOf(row{1, "d"}, row{2, "e"}, row{2, "bad"}),
				feedOf(row{2, "f"}, row{3, "g"}, row{3, "h"}),
			} {
				r.newRun()
				r.must(r.try(in.upsertInto(r.table, "id")))
			}
			r.expect("select * from t order by id", "1|D|1", "2|F|2", "3|H|3")
		})
	}
}

func TestKeysThatATriggerMakesEqualAreWrittenInOrder(t *testing.T) {
	type user struct {
		Email string
		N     int
	}
	for name, extra := range map[string]string{"plain": "", "with a serial": ", id serial"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, `create table t (email text primary key, n integer`+extra+`); insert into t values ('user0', -1);
				create function tidy() returns trigger language plpgsql as $$ begin new.email = lower(trim(new.email)); return new; end $$;
				create trigger tidy before insert on t for each row execute function tidy()`)
			random, in, want := rand.New(rand.NewPCG(3, 4)), feedOf[user](), make([]string, 10)
			for n := range 1000 {
				i := random.IntN(len(want))
				in.add(user{fmt.Sprint([]string{"user", "User", " USER"}[random.IntN(3)], i), n})
				want[i] = fmt.Sprintf("user%d|%d", i, n)
			}
			r.start(2, in.upsertInto(r.table, "email"))
			r.must(r.wait())
			r.expect("select email, n from t order by 1", want...)
		})
	}
}

func TestSpellingsOfOneKeyMeetInOneSubtask(t *testing.T) {
	type version struct {
		Key string
		N   int
	}
	for column, spellings := range map[string][]string{
		"numeric":            {"%d00", "%de2", "+%d.0E+02"},
		"text collate loose": {"Café Straße Øst %d", "cafe strasse ost %d", "CAFE\u0301 STRASSE ØST %d"},
	} {
		t.Run(column, func(t *testing.T) {
			r := newRig(t, `create collation loose (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
				create table t (key `+column+` primary key, n integer, writer integer default pg_backend_pid());
				create function same() returns trigger language plpgsql as $$ begin
					if old.writer <> pg_backend_pid() then raise exception 'two subtasks wrote %', new.key; end if; return new; end $$;
				create trigger same before update on t for each row execute function same()`)
			in := feedOf[version]()
			for n, spelling := range spellings {
				for key := 1; key <= 20; key++ {
					in.add(version{fmt.Sprintf(spelling, key), n})
				}
			}
			r.start(4, in.upsertInto(r.table, "key"))
			r.must(r.wait())
			r.expect("select n, count(*), count(distinct writer) > 1 from t group by n", "2|20|t")
		})
	}
}
