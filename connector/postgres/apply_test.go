//go:build connectors

package postgres_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weirstream/weir/connector/postgres"
	"github.com/weirstream/weir/stream"
)

func applyTo[T any](f *feed[stream.Change[T]], table postgres.Table, key ...string) func(*stream.Job) {
	return func(job *stream.Job) { postgres.Apply(f.stream(job), "out", table, key...) }
}

// A deletion leaves Token and Count empty, which neither column would take.
func TestApplyLeavesTheLastChangeOfEachKey(t *testing.T) {
	type item struct {
		Token string
		Shelf string
		Count int
		ID    int
	}
	r := newRig(t, `create domain positive as int not null check (value > 0);
		create table t (id int, shelf text, token uuid, count positive, primary key (shelf, id))`)
	random, want := rand.New(rand.NewPCG(1, 2)), map[string]string{}
	changes := &feed[stream.Change[item]]{}
	for round := range 3 {
		for i := range 3000 {
			row := item{ID: random.IntN(300), Shelf: fmt.Sprint("s", random.IntN(3))}
			key, deleted := fmt.Sprint(row.Shelf, "|", row.ID), random.IntN(3) == 0
			delete(want, key)
			if !deleted {
				row.Token, row.Count = strings.Repeat("a", 32), round*3000+i+1
				want[key] = fmt.Sprint(key, "|", row.Count)
			}
			changes.add(stream.Change[item]{Row: row, Deleted: deleted})
		}
		changes.end()
		r.start(round+1, applyTo(changes, r.table, "id", "shelf"))
		r.must(r.wait())
		r.expect(`select shelf || '|' || id || '|' || count from t order by 1`, slices.Sorted(maps.Values(want))...)
		r.newRun()
		changes = &feed[stream.Change[item]]{}
	}
}

func TestApplyRejectsOnlyTheDeletionThatIsRefused(t *testing.T) {
	r := newRig(t, `create table t (id bigint primary key, note text); insert into t select generate_series(0, 599), 'old';
		create table child (id bigint references t); insert into child values (400)`)
	r.table.Rejects = "refused"
	changes := feedOf[stream.Change[row]]()
	for id := range int64(600) {
		changes.add(stream.Change[row]{Row: row{ID: id}, Deleted: true})
		if id%300 == 1 {
			changes.add(stream.Change[row]{Row: row{id, "new"}})
		}
	}
	r.must(r.try(applyTo(changes, r.table, "id")))
	r.expect("select * from t order by id", "1|new", "301|new", "400|old")
	r.expect("select record, reason like 'the row cannot be deleted: %child%' from refused", `{"id":400}|t`)
}

func TestApplyNeedsTheRightToDeleteAtTheStart(t *testing.T) {
	r := newRig(t, "create table t (id bigint primary key, note text); revoke delete on t from weir")
	if err := r.try(applyTo(feedOf[stream.Change[row]](), r.table, "id")); !strings.Contains(fmt.Sprint(err), "permission denied") {
		t.Errorf("got %v", err)
	}
}

// The refused deletion makes the sink try the others one by one.
func TestADeletedKeyIsRoundedOrRefusedAsAPutsIs(t *testing.T) {
	type price struct{ Amount, Code string }
	r := newRig(t, `create table t (amount numeric(10, 2), code varchar(3), primary key (amount, code));
		insert into t values (1.23, 'abc'), (2, 'abc'), (3, 'abc')`)
	r.table.Rejects = "refused"
	changes := feedOf(stream.Change[price]{Row: price{"1.234", "abc"}, Deleted: true}, stream.Change[price]{Row: price{"2", "abcd"}, Deleted: true},
		stream.Change[price]{Row: price{"3", "abc"}, Deleted: true}, stream.Change[price]{Row: price{"3", "abc"}})
	// The batch's second half goes in bulk, and must not repeat the deletions of its first.
	for range 400 {
		changes.add(stream.Change[price]{Row: price{"4", "abc"}, Deleted: true})
	}
	r.must(r.try(applyTo(changes, r.table, "amount", "code")))
	r.expect("select * from t order by 1", "2.00|abc", "3.00|abc")
	r.expect("select record::json ->> 'code' from refused", "abcd")
}

func TestApplyRefusesATableThatTiesDifferentKeysTogether(t *testing.T) {
	const plain = "create table t (id bigint primary key, note text, parent bigint, span int4range)"
	r := newRig(t, "")
	for schema, want := range map[string]string{
		plain + "; alter table t add unique (note) include (id)":                                     "by unique index t_note_id_key:",
		plain + "; create unique index lowered on t (lower(note))":                                   "by unique index lowered:",
		plain + "; alter table t add exclude using gist (span with &&)":                              "by exclusion constraint t_span_excl:",
		plain + "; alter table t add foreign key (parent) references t":                              "by self-referencing foreign key t_parent_fkey:",
		plain + "; alter table t add unique (note, id); create index on t (parent)":                  "<nil>",
		plain + " partition by range (id); create table part partition of t (unique (note)) default": "by unique index part_note_key:",
	} {
		r.newRun()
		r.Exec("drop table if exists t; " + schema)
		if err := r.try(applyTo(feedOf[stream.Change[row]](), r.table, "id")); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s\ngot %v, want %q", schema, err, want)
		}
	}
}
