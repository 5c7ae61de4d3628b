//go:build connectors

package cdc_test

import (
	"database/sql"
	"encoding/json"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirstream/weir/stream"
)

func TestTheCopyAndTheLogGiveTheSameValues(t *testing.T) {
	type point struct{ X, Y int }
	type row struct {
		ID            int
		Small         int16
		Real          float32
		Double, Price float64
		Digits, Mood  string
		Flag          bool
		Bytes         []byte
		UUID          [16]byte
		At, Wall, Day time.Time
		Span          time.Duration
		Address       netip.Addr
		Point         point
		Raw           json.RawMessage
		Grid          [][]int32
		Words         []*string
		Empty, Absent *string
		Maybe         sql.NullInt64
	}
	const values = `-32768, 0.1, 0.30000000000000004, 19.90, 123456789012345678901234567890.5, 'glad', true, '\x00ff',
		'00000000-0000-0000-0000-000000000001', '2026-03-01 10:30:00.000001+01', '2026-03-01 10:30', '2026-03-01', '1 day -00:00:01.5',
		'10.0.0.1', '{"X": 1, "Y": 2}', '[1,  2]', '{{1,2},{3,4}}', array['a,"b', null, 'NULL', ''], '', null, 7`
	r := newRig[row](t, `create type mood as enum ('glad'); create domain price as numeric(10, 2);
		create table t (id int primary key, small smallint, "real" real, double float8, price price, digits numeric, mood mood, flag bool, bytes bytea,
			uuid uuid, at timestamptz, wall timestamp, day date, span interval, address inet, point jsonb, raw json, grid int[], words text[],
			empty text, absent text, maybe bigint);
		alter table t replica identity full; insert into t values (1, `+values+")")
	for setting, value := range map[string]string{
		"datestyle": "German", "timezone": "Asia/Kolkata", "intervalstyle": "iso_8601", "extra_float_digits": "-5", "bytea_output": "escape",
	} {
		r.Set(setting, value)
	}
	r.start()
	r.await(1)
	r.Exec("insert into t values (2, " + values + ")")
	for i, c := range r.await(2) {
		day := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
		want := row{
			i + 1, -32768, 0.1, 0.30000000000000004, 19.9, "123456789012345678901234567890.5", "glad", true, []byte{0, 255}, [16]byte{15: 1},
			day.Add(570*time.Minute + time.Microsecond), day.Add(630 * time.Minute), day, 24*time.Hour - 1500*time.Millisecond,
			netip.MustParseAddr("10.0.0.1"),
			point{1, 2},
			json.RawMessage("[1,  2]"),
			[][]int32{{1, 2}, {3, 4}},
			[]*string{new(`a,"b`), nil, new("NULL"), new("")},
			new(""), nil,
			sql.NullInt64{Int64: 7, Valid: true},
		}
		if !reflect.DeepEqual(c.Row, want) {
			t.Errorf("got  %+v\nwant %+v", c.Row, want)
		}
	}
}

func TestAValueThatWouldChangeIsARejectInTheCopyAndInTheLog(t *testing.T) {
	type row struct {
		ID     int
		Whole  int8
		Float  float64
		Narrow float32
		At     time.Time
		Span   time.Duration
		Doc    struct{ N float64 }
	}
	r := newRig[row](t, `create table t (id serial primary key, whole numeric default 1.00, "float" numeric default 0.1, narrow float8 default 0.5,
		at timestamptz default now(), span interval default '1s', doc jsonb default '{"N": 0.10, "ignored": 9007199254740993}'); alter table t replica identity full`)
	bad := [][2]string{
		{"whole", "1.5"}, {"whole", "128"}, {"whole", "null"}, {"whole", "'NaN'"},
		{"float", "9007199254740993"}, {"float", "0.12345678901234567890"}, {"float", "1e400"},
		{"narrow", "0.123456789012"}, {"narrow", "1e300"}, {"narrow", "1e-300"},
		{"at", "'infinity'"}, {"span", "'1 month'"}, {"span", "'200000 days'"},
		{"doc", `'{"N": 9007199254740993}'`},
	}
	insert := func() {
		for _, value := range bad {
			r.Exec(`insert into t ("` + value[0] + `") values (` + value[1] + ")")
		}
		r.Exec("insert into t default values")
	}
	insert()
	r.start()
	r.expectFailure(`column "whole"`, "1.5 would lose digits")

	var mu sync.Mutex
	var rejects []stream.Reject
	r.startJob(func(job *stream.Job) {
		side := stream.NewSide[stream.Reject](job)
		r.keep(r.read(job, stream.RejectsTo(side)))
		side.Stream().Write("rejects", func(*stream.Subtask) func(stream.Reject) error {
			return func(reject stream.Reject) error {
				mu.Lock()
				defer mu.Unlock()
				rejects = append(rejects, reject)
				return nil
			}
		})
	})
	r.await(1)
	insert()
	r.checkpointUntil("the last row is in", func() bool {
		return slices.ContainsFunc(r.changes(), func(c stream.Change[row]) bool { return c.Row.ID == 2*len(bad)+2 })
	})
	r.crash()
	if len(r.changes()) != 2 || len(rejects) != 2*len(bad) {
		t.Fatalf("%d are rejected, and the changes are %v", len(rejects), r.changes())
	}
	for i, reject := range rejects {
		if value := bad[i%len(bad)]; !strings.Contains(reject.Reason, `column "`+value[0]+`"`) || !json.Valid(reject.Data) {
			t.Errorf("the reject for %s is %+v", value, reject)
		}
	}
}
