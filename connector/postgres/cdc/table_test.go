//go:build connectors

package cdc_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/weirstream/weir/connector/generator"
	"github.com/weirstream/weir/stream"
)

func TestEachKindOfChange(t *testing.T) {
	r := startNotes(t)
	r.Exec(`insert into t values (3, ''); update t set text = 'A' where id = 1; update t set id = 4 where id = 2; delete from t where id = 3`)
	r.expect("{1 a}", "{2 b}", "{3 }", "{1 A}", "-{2 }", "{4 b}", "-{3 }")
}

func TestAnEmptyTableWithOddNamesSharesItsPublication(t *testing.T) {
	r := newRig[struct{ ID, N int }](t, `create schema "S'""x"; create table "S'""x"."T; --" (id int primary key, n int);
		create table other (id int primary key); create publication "P', ""x" for table "S'""x"."T; --", other`)
	r.table.Schema, r.table.Name, r.table.Publication = `S'"x`, "T; --", `P', "x`
	r.start()
	r.until("the log is read", func() bool { return r.metric("unread_log_bytes") >= 0 })
	r.Exec(`insert into other values (7); truncate other; insert into "S'""x"."T; --" values (1, 2)`)
	r.expect("{1 2}")
}

func TestALargeValueThatAnUpdateLeavesAloneIsKept(t *testing.T) {
	type page struct {
		Key, Text string
		N         int
	}
	r := newRig[page](t, `create table t (key text primary key, text text, n int); alter table t replica identity full;
		alter table t alter key set storage external, alter text set storage external;
		insert into t values (repeat('k', 2500), repeat('x', 100000), 1)`)
	key, text := strings.Repeat("k", 2500), strings.Repeat("x", 100000)
	r.start()
	r.await(1)
	r.Exec("update t set n = 2; update t set key = 'short'")
	r.expect("{"+key+" "+text+" 1}", "{"+key+" "+text+" 2}", "-{"+key+"  0}", "{short "+text+" 2}")

	r.crash()
	r.Exec("alter table t replica identity default; update t set n = 3; alter table t replica identity full")
	r.start()
	r.expectFailure(`the log lacks the large value of column "text"`)
}

func TestTruncateStopsTheJobUntilItIsSkipped(t *testing.T) {
	r := startNotes(t)
	r.Exec("insert into t values (3, 'c'); truncate t; insert into t values (4, 'd')")
	r.run.Skip = []string{r.expectFailure("the table was truncated")}
	r.start()
	r.expect("{1 a}", "{2 b}", "{3 c}", "{4 d}")
}

func TestHarmlessAlterationsChangeNothing(t *testing.T) {
	r := startNotes(t)
	r.Exec("alter table t add extra int default random() * 10; insert into t values (3, 'c', 0)")
	r.Exec("vacuum full t")
	r.Exec("alter table t set (fillfactor = 90); update t set text = text where id = 3")
	r.await(4)
	r.crash()
	r.Exec(`insert into t values (4, 'd', 0); alter table t drop extra; create index on t (text); insert into t values (5, 'e')`)
	r.Exec(`alter table t rename text to "Text"; insert into t values (6, 'f')`)
	r.start()
	r.expect("{1 a}", "{2 b}", "{3 c}", "{3 c}", "{4 d}", "{5 e}", "{6 f}")
}

func TestAnAlterationThatTheLogHidesStopsTheJob(t *testing.T) {
	for _, test := range []struct {
		name, sql, phrase string
		skippable         bool
	}{
		{"rewritten column", "alter table t alter text type text using upper(text)", `column "text" was replaced or rewritten`, true},
		{"replaced column", "alter table t drop text, add text text default 'z'", `column "text" was replaced or rewritten`, true},
		{"paused publication", "alter publication PUB drop table t; delete from t; alter publication PUB add table t", "was altered", true},
		{"dropped column", "alter table t drop text", "no column for field Text", false},
		{"other key", "alter table t drop constraint t_pkey, add primary key (text)", "primary key has other columns", false},
		{"dropped table", "drop table t", "it is gone", false},
		{"new table", "drop table t;" + notes, "not the table that the job has read", false},
		{"no deletes", "alter publication PUB set (publish = 'insert')", "leaves changes out", false},
		{"no publication", "drop publication PUB", "is gone", false},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := startNotes(t)
			r.Exec(strings.ReplaceAll(test.sql, "PUB", r.table.Slot))
			skip := r.expectFailure(test.phrase)
			if (skip != "") != test.skippable {
				t.Fatalf("the position to skip is %q", skip)
			}
			r.start()
			r.expectFailure()
			if test.skippable {
				r.run.Skip = []string{skip}
				r.Exec("insert into t values (3, 'c')")
				r.start()
				r.expect("{1 a}", "{2 b}", "{3 c}")
			}
		})
	}
}

func TestARewriteStopsTheJobIfThePublicationIsForAllTables(t *testing.T) {
	r := newRig[note](t, notes)
	r.Administer("create publication " + r.table.Slot + " for all tables")
	r.start()
	r.expect("{1 a}", "{2 b}")
	r.crash()
	r.Exec("alter table t set unlogged; delete from t where id = 1; alter table t set logged; insert into t values (3, 'c')")
	r.start()
	r.run.Skip = []string{r.expectFailure("may have been unlogged")}
	r.start()
	r.expect("{1 a}", "{2 b}", "{3 c}")
}

func TestATableThatCannotBeFollowedIsRefusedAtTheStartAndLeftAsItIs(t *testing.T) {
	const full = "; alter table t replica identity full"
	for phrase, schema := range map[string]string{
		"no such table":                   "",
		"no primary key":                  "create table t (id bigint, text text)",
		"partitioned":                     "create table t (id bigint primary key, text text) partition by hash (id)",
		"ordinary, logged":                "create unlogged table t (id bigint primary key, text text)",
		"deferrable":                      "create table t (id bigint primary key deferrable, text text)",
		"replica identity full":           "create table t (id bigint primary key, text text)",
		`"n" is in the primary key`:       "create table t (id bigint, n int, text text, primary key (id, n))" + full,
		"field ID (int64) cannot be read": "create table t (id float8 primary key, text text)" + full,
	} {
		t.Run(phrase, func(t *testing.T) {
			r := newRig[note](t, schema)
			r.start()
			r.expectFailure(phrase)
			if r.Int("select count(*) from pg_publication")+r.Int(r.ofSlot("count(*)")) > 0 {
				t.Error("the job has left a publication or a slot")
			}
		})
	}
}

func TestAPolicyThatWouldHideRowsFromTheCopyIsRefused(t *testing.T) {
	r := newRig[note](t, notes+"alter table t enable row level security, force row level security; create policy few on t using (id = 1)")
	r.start()
	r.expectFailure("BYPASSRLS")
}

const manyNotes = notes + "insert into t select i, 'x' from generate_series(3, 20000) i"

// expectAllFound runs a job that looks up the table's last keys, and checks that each is found.
func expectAllFound(t *testing.T, join func(ids stream.Stream[int64], table stream.Stream[stream.Change[note]]) stream.Stream[bool]) {
	r := newRig[note](t, manyNotes)
	var mu sync.Mutex
	found := map[bool]int{}
	r.startJob(func(job *stream.Job) {
		ids := stream.Read(job, "ids", generator.New(100, func(i uint64) int64 { return 20000 - int64(i) }))
		join(ids, r.read(job)).Write("out", func(*stream.Subtask) func(bool) error {
			return func(ok bool) error {
				mu.Lock()
				defer mu.Unlock()
				found[ok]++
				return nil
			}
		})
	})
	r.until("all ids are looked up", func() bool {
		mu.Lock()
		defer mu.Unlock()
		if found[false] > 0 {
			t.Fatal("an id was looked up before the first copy was in")
		}
		return found[true] == 100
	})
}

func TestALookupWaitsForTheFirstCopy(t *testing.T) {
	expectAllFound(t, func(ids stream.Stream[int64], table stream.Stream[stream.Change[note]]) stream.Stream[bool] {
		both := stream.Join(stream.KeyBy(ids, func(id int64) int64 { return id }), stream.KeyBy(table, func(c stream.Change[note]) int64 { return c.Row.ID }))
		return stream.Map(stream.Lookup(both, "join", stream.KeepForever()), func(p stream.Pair[int64, *note]) bool { return p.Right != nil })
	})
}

func TestLoadFirstWaitsForTheFirstCopy(t *testing.T) {
	expectAllFound(t, func(ids stream.Stream[int64], table stream.Stream[stream.Change[note]]) stream.Stream[bool] {
		return stream.Process(stream.KeyBy(ids, func(id int64) int64 { return id }), "join", func(s *stream.Scope[int64], emit func(bool)) func(int64) error {
			texts := stream.NewTable(s, "notes", stream.Broadcast(table).LoadFirst(), func(c stream.Change[note], w stream.TableWriter[int64, string]) error {
				w.Set(c.Row.ID, c.Row.Text)
				return nil
			})
			return func(id int64) error {
				_, ok := texts.Get(id)
				emit(ok)
				return nil
			}
		})
	})
}

func TestARenamedTableGoesOnUnderItsNewName(t *testing.T) {
	r := startNotes(t)
	r.Exec("alter table t rename to u; insert into u values (3, 'c')")
	r.expectFailure("If it was renamed, upgrade the job")
	r.table.Name = "u"
	r.start()
	r.expect("{1 a}", "{2 b}", "{3 c}")
}
