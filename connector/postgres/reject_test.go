//go:build connectors

package postgres_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/taskmanager/local"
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
		failure, _ := errors.AsType[local.FailureError](err)
		if failure.GetKind() != weirpb.Failure_FATAL || failure.GetSkip() == "" {
			t.Fatalf("want a fatal failure with a position, got %v", failure.Failure)
		}
		r.expect("select count(*) from t", "0")
		r.run.Skip = append(r.run.Skip, failure.Skip)
	}
	r.must(r.try(build))
	r.expect("select count(*), count(distinct id) from t", "998|998")
}
