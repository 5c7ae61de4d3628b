//go:build connectors

package postgres_test

import (
	"database/sql"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/connector/postgres"
	"github.com/weirstream/weir/internal/pgtest"
	"github.com/weirstream/weir/stream"
)

type (
	mood   string
	common struct{ UserID int }

	everything struct {
		common
		Small   int8
		Large   uint64
		Flag    bool
		Ratio   float64
		Single  float32
		Text    string `db:"Odd name"`
		Mood    mood
		Price   string
		Cents   int64
		Token   string
		RawID   [16]byte
		Blob    []byte
		At      time.Time
		Day     time.Time
		Took    time.Duration
		Tags    []string
		Doc     map[string]int
		RawDoc  string
		Address netip.Addr
		Maybe   *int
		Valued  sql.NullString
		Scratch string `db:"-"`
	}
)

const everythingTable = `create type mood as enum ('calm'); create domain positive as integer check (value > 0); create domain size as positive;
	create table t (user_id size primary key, small smallint, large bigint, flag boolean, ratio float8, single real, "Odd name" varchar(40),
		mood mood, price numeric(30, 2), cents numeric, token uuid, raw_id uuid, blob bytea, at timestamptz, day date, took interval,
		tags text[], doc jsonb, raw_doc json, address inet, maybe integer, valued text, extra text not null default 'd')`

// The bulk path and the one that sifts rows must agree, in both kinds of sink.
func TestEveryTypeArrivesOnEveryPath(t *testing.T) {
	r := newRig(t, everythingTable)
	at := time.Date(2026, 3, 1, 0, 30, 0, 123456000, time.FixedZone("", 3600))
	full := everything{
		common{1}, -8, math.MaxInt64, true, math.Inf(-1), 0.5, "tab\t'\\N\nü", "calm", "12345678901234567890.12", -7,
		"A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", [16]byte{15: 1}, []byte{0, 255}, at, at, 90 * time.Minute,
		[]string{"a,b", ""}, map[string]int{"n": 1}, `{"raw": true}`, netip.MustParseAddr("192.0.2.1"), new(5), sql.NullString{Valid: true}, "x",
	}
	sparse := everything{common: common{2}, Mood: "calm", Price: "0", Token: strings.Repeat("0", 32), RawDoc: "null", Blob: []byte{}}
	refused := sparse
	refused.UserID = 0
	r.table.Rejects = "rejects"
	r.Exec("set timezone = 'UTC'")
	for _, in := range []*feed[everything]{feedOf(full, sparse), feedOf(full, refused, sparse)} {
		for _, build := range []func(*stream.Job){in.appendTo(r.table), in.upsertInto(r.table, "user_id")} {
			r.newRun()
			r.must(r.try(build))
			r.expect("select * from t order by 1",
				"1|-8|9223372036854775807|t|-Infinity|0.5|tab\t'\\N\nü|calm|12345678901234567890.12|-7|a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11|"+
					`00000000-0000-0000-0000-000000000001|\x00ff|2026-02-28 23:30:00.123456+00|2026-03-01|01:30:00|{"a,b",""}|{"n": 1}|{"raw": true}|192.0.2.1|5||d`,
				"2|0|0|f|0|0||calm|0.00|0|00000000-0000-0000-0000-000000000000|00000000-0000-0000-0000-000000000000|"+
					`\x|0001-01-01 00:00:00+00|0001-01-01|00:00:00|NULL|NULL|null|NULL|NULL|NULL|d`)
			r.Exec("delete from t")
		}
	}
	r.expect("select count(*) from rejects", "2")
}

func TestNamesAndValuesStayText(t *testing.T) {
	r := newRig(t, `create schema "a.b"; create table kept (); create table "a.b"."T""; drop table kept; --" ("i""d" bigint primary key, "$1 %s '" text check ("i""d" < 2))`)
	type odd struct {
		ID   int64  `db:"i\"d"`
		Note string `db:"$1 %s '"`
	}
	r.table.URL += "&default_query_exec_mode=simple_protocol"
	r.table.Schema, r.table.Name, r.table.Rejects = "a.b", `T"; drop table kept; --`, `r"'`
	const note = `'); drop table kept; --\.`
	in := feedOf(odd{1, note}, odd{2, note})
	r.must(r.try(in.appendTo(r.table)))
	r.newRun()
	r.must(r.try(in.upsertInto(r.table, `i"d`)))
	r.expect(`select * from "a.b"."T""; drop table kept; --"`, "1|"+note)
	r.expect(`select record::json->>'$1 %s ''' from "a.b"."r""'"`, note, note)
	r.expect("select * from kept")
}

func TestWhatDoesNotFitIsNamedBeforeAnythingIsRead(t *testing.T) {
	r := newRig(t, `create table t (id bigint, note text); create table locked (like t); revoke insert on locked from weir;
		create table other (id text, share integer, due date not null, twice integer generated always as (share * 2) stored, a_b int, ab int)`)
	type misfit struct {
		ID      bool
		Share   float64
		Missing string
		Twice   int
		AB      int
		Again   int `db:"share"`
	}
	table := func(change func(*postgres.Table)) postgres.Table {
		changed := r.table
		change(&changed)
		return changed
	}
	named := func(name string) postgres.Table { return table(func(t *postgres.Table) { t.Name = name }) }
	r.must(os.WriteFile(filepath.Join(server.SecretsDir, "wrong"), []byte("hunter2"), 0o600))
	for _, test := range []struct {
		build   func(*stream.Job)
		phrases []string
	}{
		{appending[row](named("gone")), []string{`table "gone"`, "no such table"}},
		{appending[row](named("public.t")), []string{"Table.Schema"}},
		{appending[row](named("locked")), []string{"permission denied for table locked"}},
		{upserting[row](r.table, "id"), []string{"no primary key or unique index"}},
		{appending[row](table(func(t *postgres.Table) { t.Rejects = "other" })), []string{"table of rejects", `column "job"`}},
		{appending[row](table(func(t *postgres.Table) { t.Password = "wrong" })), []string{`password authentication failed for user "weir"`}},
		{appending[row](table(func(t *postgres.Table) { t.Password = "absent" })), []string{`secret "absent"`}},
		{appending[row](table(func(t *postgres.Table) { t.URL += "&dbname=gone" })), []string{`database "gone" does not exist`}},
		{appending[misfit](named("other")), []string{
			`field ID (bool) cannot be written to column "id" (text)`, `field Share (float64) cannot be written to column "share" (integer)`,
			"no column for field Missing", `"twice", which the server generates`, `AB could go to column "a_b" or "ab"`,
			"fields Share and Again both", `column "due" needs a value`,
		}},
	} {
		r.newRun()
		err := r.try(test.build)
		wantError(t, err, test.phrases...)
		if err == nil || strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), pgtest.Password) {
			t.Errorf("want an error with no password in it, got: %v", err)
		}
		if r.run.Last() != nil {
			t.Errorf("the job took its first checkpoint, after which it reads, before it found: %v", err)
		}
	}
}

func TestTheRightToInsertIsEnoughOnceTheMarkersExist(t *testing.T) {
	r := newRig(t, "create table t (id bigint, note text)")
	r.must(r.try(feedOf(rows(0, 1)...).appendTo(r.table)))
	r.Exec("revoke create on schema public from pg_database_owner; revoke all on t from weir; grant insert on t to weir")
	r.newRun()
	r.must(r.try(feedOf(rows(1, 2)...).appendTo(r.table)))
	r.Exec("grant select on t to weir")
	r.expectIDs(2)
}

func TestRightsByColumnAreEnoughAndAMissingOneIsNamedAtTheStart(t *testing.T) {
	r := newRig(t, "create table t (id bigint primary key, note text, n serial, hidden text); revoke all on t, t_n_seq from weir")
	needs := func(build func(*stream.Job), phrase, grant string) {
		t.Helper()
		r.newRun()
		wantError(t, r.try(build), phrase)
		if r.run.Last() != nil {
			t.Errorf("the job began before it found that it needs %s", grant)
		}
		r.Exec("grant " + grant + " to weir")
	}
	appends, upserts := feedOf(rows(0, 2)...).appendTo(r.table), feedOf(rows(1, 3)...).upsertInto(r.table, "id")
	needs(appends, "t_n_seq", "usage on t_n_seq")
	needs(appends, "permission denied for table t", "insert (id, note) on t")
	r.newRun()
	r.must(r.try(appends))
	needs(upserts, `SELECT and INSERT on column "n"`, "select (n), insert (n) on t")
	needs(upserts, "permission denied for table t", "select (id, note), update (note) on t")
	r.newRun()
	r.must(r.try(upserts))
	r.expect("select id, n from t order by 1", "0|1", "1|2", "2|3")
}

func TestTheDatabasesOwnLimitsDoNotHoldABatchBack(t *testing.T) {
	for setting, value := range map[string]string{"statement_timeout": "200ms", "transaction_timeout": "250ms", "temp_file_limit": "0"} {
		t.Run(setting, func(t *testing.T) {
			r := newRig(t, `create table t (id bigint primary key, note text);
				create function slow() returns trigger language plpgsql as $$ begin perform pg_sleep(0.3); return new; end $$;
				create trigger slow before insert on t for each row when (new.id = 2999) execute function slow()`)
			if r.Int("select count(*) from pg_settings where name = '"+setting+"'") == 0 {
				t.Skip("this version of PostgreSQL has no such setting")
			}
			r.Set("work_mem", "64kB")
			r.Set(setting, value)
			r.start(1, feedOf(rows(0, 3000)...).upsertInto(r.table, "id"))
			// A limit that stayed in force would end every try.
			r.untilRows(3000)
		})
	}
}

func TestATableThatIsAlteredIsReadAgain(t *testing.T) {
	r := newRig(t, "create table t (id bigint, note text)")
	in := &feed[row]{records: rows(0, 10)}
	r.run.Interval = 10 * time.Millisecond
	r.start(1, in.appendTo(r.table))
	r.untilRows(10)
	// Both types have eight bytes, so the server would take one for the other.
	r.Exec("alter table t alter id type float8")
	in.add(rows(10, 20)...)
	r.untilRows(20)
	r.expectIDs(20)

	r.Exec("create table next (id bigint, note text); insert into next table t; drop table t; alter table next rename to t")
	in.add(rows(20, 30)...)
	r.untilRows(30)
	r.expectIDs(30)

	r.Exec("alter table t drop note")
	in.add(rows(30, 40)...)
	wantError(t, r.wait(), "no column for field Note")
}
