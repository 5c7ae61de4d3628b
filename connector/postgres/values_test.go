//go:build connectors

package postgres_test

import (
	"database/sql"
	"database/sql/driver"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
	"time"
)

type cell[V any] struct {
	ID    int
	Value V
}

const refused = "refused"

// arrives checks what becomes of each value in a column: its text, or refused.
func arrives[V any](t *testing.T, r *rig, column string, values []V, want ...string) {
	t.Helper()
	in := feedOf[cell[V]]()
	for i, value := range values {
		in.add(cell[V]{i, value})
	}
	r.Exec("drop table if exists t, rejects; create table t (id integer, value " + column + ")")
	r.newRun()
	if err := r.try(in.appendTo(r.table)); err != nil {
		t.Errorf("%T into %s: %v", *new(V), column, err)
		return
	}
	r.expect(`select text from (select id, value::text as text from t
		union all select (record::json->>'id')::int, '`+refused+`' from rejects) outcomes order by id`, want...)
}

func TestAValueArrivesUnchangedOrIsRefused(t *testing.T) {
	r := newRig(t, "create type mood as enum ('calm'); create domain small as integer check (value < 9)")
	r.table.Rejects = "rejects"
	const uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
	type doc struct{ Text string }
	farOff := time.Unix(1_800_000_000_000_000, 0)

	arrives(t, r, "integer[]", [][][]int32{{{1}, {2, 3}}, {nil, {1}}, {{1, 2}, {3, 4}}, {}, nil}, refused, refused, "{{1,2},{3,4}}", "{}", "NULL")
	arrives(t, r, "integer[]", [][][][]int{{{{1}, {2}}, {{3}, {4, 5}}}, {{{1}}, {{2}}}}, refused, "{{{1}},{{2}}}")
	arrives(t, r, "smallint[]", [][]*int{{new(1), nil}, {new(1 << 20)}}, "{1,NULL}", refused)
	arrives(t, r, "small[]", [][2]int{{1, 2}, {1, 9}}, "{1,2}", refused)
	arrives(t, r, "mood[]", [][]string{{"calm"}, {"cross"}}, "{calm}", refused)
	arrives(t, r, "bytea[]", [][][]byte{{{1}, {2, 3}, nil}}, `{"\\x01","\\x0203",NULL}`)
	arrives(t, r, "jsonb[]", [][][]int{{{1}, {2, 3}}}, `{[1],"[2, 3]"}`)
	arrives(t, r, "uuid[]", [][]string{{uuid, "{" + strings.ToUpper(uuid) + "}"}, {"x"}}, "{"+uuid+","+uuid+"}", refused)
	arrives(t, r, "numeric[]", [][]string{{"1e5", "-.5"}}, "{100000,-0.5}")
	arrives(t, r, "real[]", [][]float64{{1.5}, {1e300}}, "{1.5}", refused)
	arrives(t, r, "timestamptz[]", [][]time.Time{{farOff}}, refused)

	arrives(t, r, "real", []float64{1e300, -1e39, 1e-300, 0.1, 0, math.Inf(1), math.NaN()}, refused, refused, refused, "0.1", "0", "Infinity", "NaN")
	arrives(t, r, "real", []int{1 << 24, 1<<24 + 1}, "1.6777216e+07", refused)
	arrives(t, r, "float8", []int64{1 << 53, 1<<53 + 1, math.MaxInt64}, "9.007199254740992e+15", refused, refused)
	arrives(t, r, "real", []sql.NullFloat64{{Float64: 1e300, Valid: true}, {}}, refused, "NULL")
	arrives(t, r, "bigint", []sql.NullFloat64{{Float64: 1.5, Valid: true}, {Float64: -1e30, Valid: true}, {Float64: 2, Valid: true}}, refused, refused, "2")
	arrives(t, r, "numeric", []float32{0.1}, "0.1")
	arrives(t, r, "numeric", []uint64{math.MaxUint64}, "18446744073709551615")
	arrives(t, r, "numeric", []sql.NullString{{String: "1e5", Valid: true}}, "100000")
	arrives(t, r, "timestamptz", []sql.NullTime{{Time: farOff, Valid: true}}, refused)
	arrives(t, r, "uuid", [][]byte{{1}, make([]byte, 17), make([]byte, 16)}, refused, refused, "00000000-0000-0000-0000-000000000000")
	arrives(t, r, "uuid", []string{strings.ReplaceAll(uuid, "-", "0")}, refused)
	arrives(t, r, "inet", []netip.Addr{netip.MustParseAddr("fe80::1%eth0")}, refused)
	arrives(t, r, "jsonb", []doc{{"\xff"}, {`\ufffd`}, {"\ufffd"}}, refused, `{"Text": "\\ufffd"}`, "{\"Text\": \"\ufffd\"}")
	// Last, since pgx panics on it.
	arrives(t, r, "integer[]", [][][]int32{{{1, 2}, {3}}}, refused)
}

// masked and priced have methods that only their pointers have.
type (
	masked string
	priced struct{ Cents int }
)

func (m *masked) Value() (driver.Value, error) { return strings.Repeat("*", len(*m)), nil }

func (p *priced) MarshalJSON() ([]byte, error) { return fmt.Append(nil, 100/p.Cents), nil }

func TestTheMethodsOfAFieldsPointerAreCalled(t *testing.T) {
	r := newRig(t, "")
	r.table.Rejects = "rejects"
	arrives(t, r, "text", []masked{"abc"}, "***")
	arrives(t, r, "text", []*masked{new(masked("ab")), nil}, "**", "NULL")
	arrives(t, r, "text[]", [][]masked{{"a"}}, "{*}")
	arrives(t, r, "json", []struct{ Price priced }{{priced{4}}}, `{"Price":25}`)
	// The method panics on zero.
	arrives(t, r, "jsonb", []*priced{{4}, {0}, nil}, "25", refused, "NULL")
}

func TestFloatsAreRefusedForIntegersAtTheStart(t *testing.T) {
	r := newRig(t, "create table t (id integer, value integer[])")
	wantError(t, r.try(appending[cell[[]float64]](r.table)), `field Value ([]float64) cannot be written to column "value" (integer[])`)
	r.newRun()
	wantError(t, r.try(appending[cell[[][2]*float32]](r.table)), "cannot be written")
}

// The server's own reading of each text is the answer.
func TestNumbersAndUUIDsAreReadAsTheServerReadsThem(t *testing.T) {
	r := newRig(t, `create function reading(text text, type text, out result text) language plpgsql as $$ begin
		execute format('select %L::%s::text', text, type) into result; exception when data_exception then result = '`+refused+`'; end $$`)
	r.table.Rejects = "rejects"
	random := rand.New(rand.NewPCG(5, 6))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	digits := func() string { return pick("", "0", "00000", fmt.Sprint(random.Uint64()>>random.IntN(64))) }
	numbers := []string{"NaN", "-inf", "+Infinity", "-nan", ".-5", "1e131071", "1e131072", "1e-16383", "1e-16384", "0e200000", "1e99999999999", "1,5"}
	var uuids []string
	for range 500 {
		numbers = append(numbers, pick("", " ")+pick("", "-", "+")+digits()+digits()+pick("", ".")+digits()+digits()+
			pick("", "", "e", fmt.Sprint("e", random.IntN(80)-40), fmt.Sprint("E+", random.IntN(9)))+pick("", "\n"))
		uuid := pick("", "", "{")
		for range 8 {
			uuid += fmt.Sprintf(pick("%04x", "%04X"), random.IntN(1<<16)) + pick("", "", "-")
		}
		uuids = append(uuids, uuid+pick("", "", "", "}", "0"))
	}
	conn := r.Connect()
	for column, texts := range map[string][]string{"numeric": numbers, "uuid": uuids} {
		var want []string
		r.must(conn.QueryRow(t.Context(), "select array(select reading(text, $2) from unnest($1::text[]) text)", texts, column).Scan(&want))
		arrives(t, r, column, texts, want...)
	}
}
