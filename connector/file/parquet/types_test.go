package parquet

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"

	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/internal/jobtest"
	"github.com/weirstream/weir/stream"
)

type Audit struct {
	By   string
	When time.Time `parquet:",nanos"`
}

type branch struct {
	Name   *string
	Leaves [][]*int16
	Notes  map[int32][]string
}

// everything has a field of each kind.
type everything struct {
	*Audit
	Flag     bool
	Small    int8
	Whole    int `json:"whole"`
	Unsigned uint64
	Middle   uint32
	Single   float32
	Double   float64
	Text     string
	Raw      []byte
	Fixed    [3]byte
	Lasted   time.Duration
	At       time.Time
	Millis   *time.Time      `parquet:"ms,millis"`
	Day      time.Time       `parquet:",date"`
	Price    decimal.Decimal `parquet:",decimal(12,2)"`
	Wide     decimal.Decimal
	ID       uuid.UUID
	Address  netip.Addr
	JSON     json.RawMessage
	Any      any
	Pair     [2]float64
	Branches []branch
	ByName   map[string]*branch
	Skipped  func() `parquet:"-"`
}

// maybe returns the zero value at times.
func maybe[T any](r *rand.Rand, value T) (zero T) {
	if r.IntN(4) == 0 {
		return zero
	}
	return value
}

// some returns a slice that may be nil or empty.
func some[T any](r *rand.Rand, one func() T) []T {
	all := []T{}
	for range r.IntN(4) {
		all = append(all, one())
	}
	return maybe(r, all)
}

func randomBranch(r *rand.Rand) branch {
	b := branch{Name: maybe(r, new(fmt.Sprint("b", r.IntN(9)))), Notes: maybe(r, map[int32][]string{})}
	b.Leaves = some(r, func() []*int16 { return some(r, func() *int16 { return maybe(r, new(int16(r.Int()))) }) })
	for i := r.IntN(3); i > 0 && b.Notes != nil; i-- {
		b.Notes[r.Int32()] = some(r, func() string { return "é" })
	}
	return b
}

func randomEverything(r *rand.Rand) everything {
	signed := func(n int64) int64 { return (2*r.Int64N(n/2) - n) | 1 }
	return everything{
		Audit: maybe(r, &Audit{"me", time.Unix(0, signed(1<<62)).UTC()}),
		Flag:  r.IntN(2) == 0, Small: int8(r.Int()), Whole: int(r.Uint64()), Unsigned: r.Uint64(), Middle: r.Uint32(),
		Single: r.Float32(), Double: maybe(r, r.NormFloat64()), Text: maybe(r, strings.Repeat(fmt.Sprint(r.Int()), r.IntN(9))),
		Raw: some(r, func() byte { return byte(r.Int()) }), Fixed: [3]byte{1, byte(r.Int()), 255}, Lasted: time.Duration(r.Uint64()),
		At: maybe(r, time.UnixMicro(signed(1<<55)).UTC()), Millis: maybe(r, new(time.UnixMilli(signed(1<<45)).UTC())),
		Day:   time.Unix(signed(40_000)*secondsADay, 0).UTC(),
		Price: decimal.New(signed(1e11), -2), Wide: decimal.New(signed(1e18), -9).Mul(decimal.New(1e18+1, 0)),
		ID: uuid.UUID{0: byte(r.Int()), 15: 1}, Address: netip.AddrFrom4([4]byte{127, 0, 0, byte(r.Int())}),
		JSON: maybe(r, json.RawMessage(`{"n":12345678901234567890}`)), Any: maybe[any](r, map[string]any{"a": []any{1.5, "b"}}),
		Pair:     [2]float64{math.Inf(1), r.Float64()},
		Branches: some(r, func() branch { return randomBranch(r) }),
		ByName:   maybe(r, map[string]*branch{"x": maybe(r, new(randomBranch(r))), "y": nil}),
	}
}

func TestEveryTypeComesBackAsItWasWritten(t *testing.T) {
	for seed, options := range [][]file.SinkOption[everything]{nil, {file.Zstd[everything]()}, {file.Gzip[everything]()}} {
		r, records := rand.New(rand.NewPCG(uint64(seed), 0)), make([]everything, 6000>>(3*seed))
		for i := range records {
			records[i] = randomEverything(r)
		}
		path, rejects := write(t, records, options...)
		equal(t, rejects, nil)
		equal(t, mustRead[everything](t, path), records)
	}
}

func TestAValueThatItsColumnCannotHoldIsRejected(t *testing.T) {
	type row struct {
		Price decimal.Decimal `parquet:",decimal(4,2)"`
		At    time.Time
		Day   time.Time  `parquet:",date"`
		Exact *time.Time `parquet:",nanos"`
		Tags  []string
	}
	bad := []row{
		{Price: decimal.New(1001, -3)}, {Price: decimal.New(100, 0)}, {Price: decimal.New(1, math.MaxInt32)}, {At: time.Unix(0, 1)},
		{Day: time.Unix(1, 0).UTC()}, {Exact: &time.Time{}}, {Tags: []string{"good", "\xff"}},
	}
	path, rejects := write(t, append(bad, row{Price: decimal.New(-999900, -4)}))
	equal(t, mustRead[row](t, path), []row{{Price: decimal.New(-9999, -2)}})
	for i, phrase := range []string{
		"Price: 1001e-3 would lose digits", "Price: 100e0 would lose", "would lose digits", "At: ", "not the midnight", "out of the range", "Tags[]: the text is not UTF-8",
	} {
		wantError(t, errors.New(rejects[i]), phrase)
	}
}

func TestAValueThatItsFieldCannotHoldRejectsItsRow(t *testing.T) {
	type wide struct {
		Small, Unsigned, Float int64
		Huge                   uint64
		Digits                 decimal.Decimal `parquet:",decimal(38,0)"`
		Text                   []byte
		Null, Zero             *int
		Pair                   []int
	}
	type narrow struct {
		Small    int8
		Unsigned uint8
		Float    float64
		Huge     int64
		Digits   int64
		Text     string
		Null     int
		Zero     int `parquet:",optional"`
		Pair     [2]int
		Absent   string `parquet:",optional"`
	}
	good := wide{-128, 255, -1 << 60, math.MaxInt64, decimal.New(math.MinInt64, 0), []byte("é"), new(1), nil, []int{1, 2}}
	rows := []wide{good, good, good, good, good, good, good, good, good}
	rows[0].Small, rows[1].Unsigned, rows[2].Float, rows[3].Huge, rows[4].Digits = 128, -1, 1<<53+1, 1<<63, decimal.New(1, 19)
	rows[5].Text, rows[6].Null, rows[7].Pair = []byte{0xff}, nil, []int{1, 2, 3}
	path, _ := write(t, rows)
	records, rejects, err := read[narrow](t, path)
	must(t, err)
	equal(t, records, []narrow{{-128, 255, -1 << 60, math.MaxInt64, math.MinInt64, "é", 1, 0, [2]int{1, 2}, ""}})
	for i, phrase := range []string{
		"Small: a int8 cannot hold 128", "Unsigned: a uint8 cannot hold -1", "Float: a float64 cannot hold 9007199254740993", "Huge: ",
		"Digits: a int64 cannot hold 10000000000000000000", "Text: the value is not UTF-8", "Null: the value is null", "Pair: a [2]int cannot hold a list of 3",
	} {
		wantError(t, errors.New(rejects[i].Position+" "+rejects[i].Reason), fmt.Sprint(path, ":", i+1, " ", phrase))
	}
}

func TestAStructOfAbsentFieldsKeepsItsPlaceInAList(t *testing.T) {
	type other struct {
		New int `parquet:",optional"`
	}
	type written struct{ Branches []*branch }
	type wanted struct{ Branches []*other }
	path, _ := write(t, []written{{[]*branch{{Name: new("a")}, nil, {}}}, {}, {[]*branch{}}})
	equal(t, mustRead[wanted](t, path), []wanted{{[]*other{{}, nil, {}}}, {}, {[]*other{}}})
}

func TestATypeThatCannotBeARowIsRefusedFieldByField(t *testing.T) {
	type row struct {
		Call  func()
		Count int `parquet:",millis"`
		Next  *row
	}
	for _, build := range []func(*stream.Job){
		func(job *stream.Job) { from(job, []row{{}}).Write("out", Sink[row](t.TempDir())) },
		func(job *stream.Job) {
			stream.Read(job, "in", Source[row]("in")).Write("out", new(collected[row]).sink)
		},
	} {
		_, err := jobtest.Compile("test", build)
		wantError(t, err, "Call: no column can hold", `Count: a int cannot have the option "millis"`, "holds itself")
	}
	_, err := jobtest.Compile("test", func(job *stream.Job) {
		stream.Read(job, "in", Source[Audit]("in", file.Follow(time.Second))).Write("out", new(collected[Audit]).sink)
	})
	wantError(t, err, "cannot take Follow")
}
