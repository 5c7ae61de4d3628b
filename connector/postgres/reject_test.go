//go:build connectors

package postgres_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
)

func TestEachKindOfBadRowGoesToTheRejectsWithItsReason(t *testing.T) {
	r := newRig(t, `create table parent (id bigint primary key); insert into parent values (0);
		create table t (id integer unique, note varchar(5), parent bigint not null references parent deferrable initially deferred,
			share float8 check (share <= 1));
		create function picky() returns trigger language plpgsql as $$ begin
			if new.note = 'no' then raise exception 'not that'; end if; return new; end $$;
		create trigger picky before insert on t for each row execute function picky()`)
	type child struct {
		ID     int64
		Note   string
		Parent *int64
		Share  float64
	}
	var all []child
	for i := range 3000 {
		all = append(all, child{ID: int64(i), Parent: new(int64)})
	}
	all[0].Note, all[1].Note, all[700].Note, all[701].Note = "too long", "a\x00", "\xff", "no"
	all[1500].ID, all[1501].ID = 2, 1<<40
	all[2000].Parent, all[2500].Parent, all[2999].Share = nil, new(int64(9)), math.NaN()
	r.table.Rejects = "rejects"
	r.must(r.try(feedOf(all...).appendTo(r.table)))

	r.expect("select count(*) from t", "2991")
	got := r.Lines("select split_part(position, '/', 5), job, sink, reason, record::json from rejects order by split_part(position, '/', 5)::int")
	want := [][]string{
		{"0|test|out|value too long", `"note":"too long"`}, {"1|", "0x00", `"a\u0000"`}, {"700|", "0xff", `\\xff`}, {"701|", "not that"},
		{"1500|", "Key (id)=(2) already exists"}, {"1501|", `column "id"`, "1099511627776"},
		{"2000|", "not-null", `"parent":null`}, {"2500|", "foreign key"}, {"2999|", "check constraint", `"share":"NaN"`},
	}
	if len(got) != len(want) {
		t.Fatalf("the rejects are:\n%s", strings.Join(got, "\n"))
	}
	for i, phrases := range want {
		wantError(t, errors.New(got[i]), phrases...)
	}
}

func TestBadRowsAreFoundInFewRoundTrips(t *testing.T) {
	const n = 10_000
	for name, test := range map[string]struct {
		check          string
		bad, mostTrips int
	}{"one": {"id <> 7777", 1, 150}, "every other": {"id % 2 = 0", n / 2, n / 5}} {
		t.Run(name, func(t *testing.T) {
			r, relay := newRig(t, "create table t (id bigint check ("+test.check+"), note text)"), &relay{}
			r.through(relay)
			r.table.Rejects = "rejects"
			r.must(r.try(feedOf(rows(0, n)...).appendTo(r.table)))
			r.expect("select count(*), count(distinct id) from t", fmt.Sprintf("%d|%[1]d", n-test.bad))
			r.expect("select count(*), count(distinct position) from rejects", fmt.Sprintf("%d|%[1]d", test.bad))
			if trips := relay.sends.Load(); trips > int64(test.mostTrips) {
				t.Errorf("%d round trips for %d rows", trips, n)
			}
		})
	}
}

func TestWithNoTableForRejectsABadRowFailsTheJobUntilItIsSkipped(t *testing.T) {
	r := newRig(t, "create table t (id bigint check (id not in (3, 600)), note text)")
	build := feedOf(rows(0, 1000)...).appendTo(r.table)
	for i, phrases := range [][]string{{"2 of a batch's rows", `{"id":3,`}, {"1 of a batch's rows", `{"id":600,`}} {
		// The position does not depend on who commits the row.
		r.start(1+2*i, build)
		err := r.wait()
		wantError(t, err, append(phrases, "t_id_check")...)
		failure := failureOf(err)
		if failure.GetKind() != weirpb.Failure_FATAL || failure.GetSkip() == "" {
			t.Fatalf("want a fatal failure with a position, got %v", failure)
		}
		r.expect("select count(*) from t", "0")
		r.run.Skip = append(r.run.Skip, failure.Skip)
	}
	r.must(r.try(build))
	r.expect("select count(*), count(distinct id) from t", "998|998")
}

func TestNoRowIsBlamedForTheTablesFault(t *testing.T) {
	for name, test := range map[string]struct{ schema, phrase, mend string }{
		"a sequence is used up": {
			"create table t (id bigint primary key, note text, n smallserial); select setval('t_n_seq', 32700)",
			"2200H", "alter sequence t_n_seq restart",
		},
		"an identity is used up": {
			"create table t (id bigint primary key, note text, n integer generated always as identity (maxvalue 50))",
			"2200H", "alter table t alter n set no maxvalue",
		},
		"a sequence outgrows its column": {
			"create sequence s start 32700; create table t (id bigint primary key, note text, n smallint default nextval('s'))",
			`default of column "n"`, "alter table t alter n type integer",
		},
		"a default is too long": {
			"create sequence s; create table t (id bigint primary key, note text, n varchar(3) default 'n' || nextval('s'))",
			`default of column "n"`, "alter table t alter n type text",
		},
		"a sequence is behind the table": {
			"create table t (id bigint primary key, note text, n serial unique); insert into t select -n, '', n from generate_series(1, 9999) n",
			"t_n_key", "select setval('t_n_seq', 10000)",
		},
		"a default is null": {
			"create table t (id bigint primary key, note text, n text not null default current_setting('app.tenant', true))",
			"23502", "alter table t alter n set default ''",
		},
		"a default has no parent": {
			"create table parent (n int primary key); create table t (id bigint primary key, note text, n int default 1 references parent)",
			"t_n_fkey", "insert into parent values (1)",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, test.schema)
			r.table.Rejects = "rejects"
			build := feedOf(rows(0, 300)...).upsertInto(r.table, "id")
			err := r.try(build)
			wantError(t, err, test.phrase, "no row is to blame")
			if failure := failureOf(err); failure.GetKind() != weirpb.Failure_FATAL || failure.GetSkip() != "" {
				t.Errorf("want a fatal failure with no position, got %v", failure)
			}
			r.Exec(test.mend)
			r.must(r.try(build))
			r.expect("select count(*), (select count(*) from rejects) from t where id >= 0", "300|0")
		})
	}
}

func TestAMissingPartitionBlamesARowOnlyIfTheRowChoseIt(t *testing.T) {
	r := newRig(t, `create table t (id bigint, note text) partition by range (id); create table low partition of t for values from (0) to (2);
		create table by_day (id bigint, note text, day date default current_date) partition by range (day)`)
	r.table.Rejects = "rejects"
	in := feedOf(rows(0, 3)...)
	r.must(r.try(in.appendTo(r.table)))
	r.newRun()
	r.table.Name = "by_day"
	wantError(t, r.try(in.appendTo(r.table)), "no partition", "no row is to blame")
	r.expect("select record from rejects", `{"id":2,"note":"note"}`)
}

func TestARowIsBlamedForWhatIsDerivedFromIt(t *testing.T) {
	r := newRig(t, `create table t (id bigint primary key, note text, n serial, slug text default '' unique,
			size integer generated always as (length(note)) stored check (size < 5));
		create function slug() returns trigger language plpgsql as $$ begin new.slug = lower(new.note); return new; end $$;
		create trigger slug before insert on t for each row execute function slug();
		alter table t enable row level security, force row level security; create policy small on t using (id < 5)`)
	r.table.Rejects = "rejects"
	r.must(r.try(feedOf(row{1, "a"}, row{2, "A"}, row{3, "too long"}, row{4, "b"}, row{5, "c"}).upsertInto(r.table, "id")))
	r.expect("select id from t order by 1", "1", "4")
	r.expect("select record::json->>'id' from rejects order by 1", "2", "3", "5")
}
