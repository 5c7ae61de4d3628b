package codec

import (
	"errors"
	"math"
	"math/big"
	"net/netip"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
	"unique"
	"unsafe"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func encoded[T any](v T) []byte { return must(must(For[T]()).Append(nil, &v)) }

func schemaOf[T any]() *Schema { return must(ParseSchema(must(For[T]()).Schema().String())) }

func decoded[T any](t *testing.T, data []byte) (v T) {
	t.Helper()
	if err := must(For[T]()).Decode(data, &v); err != nil {
		t.Fatal(err)
	}
	return v
}

// again returns v after a round trip, whose bytes are then overwritten.
func again[T any](t *testing.T, v T) T {
	t.Helper()
	data := encoded(v)
	defer clear(data)
	return decoded[T](t, data)
}

func survive[T any](t *testing.T, values ...T) {
	t.Helper()
	for _, v := range values {
		if got := again(t, v); !reflect.DeepEqual(got, v) {
			t.Errorf("%#v came back as %#v", v, got)
		}
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

type (
	tree struct {
		Name     string
		Children []tree
		ByName   map[string]*tree
	}
	link   struct{ Next *link }
	nested []nested

	private struct {
		small int8
		text  string
		list  []uint16
		table map[int]*private
		when  time.Time
		huge  big.Int
	}

	// code keeps the input of UnmarshalBinary, as a careless type might.
	code   struct{ data []byte }
	ticket struct{ code code }
)

func (c code) MarshalBinary() ([]byte, error) {
	if string(c.data) == "bad" {
		return nil, errors.New("a bad code")
	}
	return c.data, nil
}

func (c *code) UnmarshalBinary(data []byte) error {
	_ = data[0]
	c.data = data
	return nil
}

func (k ticket) MarshalBinary() ([]byte, error)     { return k.code.MarshalBinary() }
func (k *ticket) UnmarshalBinary(data []byte) error { return k.code.UnmarshalBinary(data) }

func TestEveryKindSurvives(t *testing.T) {
	survive(t, true, false)
	survive(t, math.MinInt, -1, 0, math.MaxInt)
	survive[int8](t, -128, 127)
	survive[int16](t, math.MinInt16, math.MaxInt16)
	survive[int32](t, math.MinInt32, math.MaxInt32)
	survive[uint8](t, 0, 255)
	survive[uint16](t, math.MaxUint16)
	survive[uint32](t, math.MaxUint32)
	survive[uint64](t, math.MaxUint64)
	survive[uintptr](t, 1<<30)
	survive[float32](t, math.SmallestNonzeroFloat32, float32(math.Inf(-1)))
	survive(t, math.MaxFloat64, math.Inf(1))
	survive[complex64](t, 1-2i)
	survive(t, 1e300-2i)
	survive(t, "", "é\x00\xff", strings.Repeat("x", 1<<16))
	survive(t, time.Hour)
	survive(t, nil, []byte{}, []byte{0, 255})
	survive(t, nil, map[string][]int{}, map[string][]int{"": nil, "a": {}, "b": {1}})
	survive(t, nil, new(*int), new(new(7)))
	survive(t, struct{}{})
	survive(t, [0]int{})
	survive(t, []struct{}{{}, {}})
	survive(t, map[[2]int8]struct{}{{1, 2}: {}, {2, 1}: {}})
	survive(t, tree{"root", []tree{{Name: "leaf"}}, map[string]*tree{"none": nil, "one": {Name: "one"}}})
	survive(t, nested{nil, {}, {{}}})
	survive(t, private{-1, "a", []uint16{9}, map[int]*private{1: {text: "b"}}, time.Unix(5, 6).UTC(), *big.NewInt(-3)})
	survive(t, code{}, code{[]byte("kept")})
	survive(t, netip.Addr{}, netip.MustParseAddr("fe80::1%eth0"))
	survive(t, netip.MustParsePrefix("10.0.0.0/8"))
	survive(t, netip.MustParseAddrPort("10.0.0.1:80"))
	survive(t, must(url.Parse("https://u:p@example.com/a%2Fb?q=1#f")))
	survive(t, new(big.Int).Lsh(big.NewInt(-1), 200))
	survive(t, big.NewRat(-1, 3))
	if got := again(t, big.NewFloat(0.1)); got.Cmp(big.NewFloat(0.1)) != 0 {
		t.Errorf("0.1 came back as %v", got)
	}
	for _, bits := range []uint64{0x7ff8000000000123, 1 << 63} {
		if got := math.Float64bits(again(t, math.Float64frombits(bits))); got != bits {
			t.Errorf("the float %#x came back as %#x", bits, got)
		}
	}
}

func TestEmbeddedMarshalerDoesNotHideOtherFields(t *testing.T) {
	type stamped struct {
		time.Time
		Count int
	}
	type coded struct {
		*code
		Count int
	}
	survive(t, stamped{time.Unix(1, 0).UTC(), 2})
	survive(t, coded{nil, 2}, coded{&code{[]byte("a")}, 3})
}

func TestTimesKeepInstantAndZone(t *testing.T) {
	newYork := must(time.LoadLocation("America/New_York"))
	winter := time.Date(2024, 1, 15, 12, 0, 0, 999_999_999, time.UTC)
	for _, want := range []time.Time{
		{}, winter, time.Now(), time.Date(-5000, 1, 1, 0, 0, 0, 1, time.UTC), time.Date(200_000, 1, 1, 0, 0, 0, 0, time.UTC),
		winter.In(newYork), winter.AddDate(-300, 0, 0).In(newYork), winter.AddDate(300, 0, 0).In(newYork),
		winter.In(time.FixedZone("", -3601)), winter.In(time.FixedZone("CET", 3600)),
	} {
		got := again(t, want)
		// Half a year on, a zone that lost its rules, or gained some, is an hour off.
		if !got.Equal(want) || got.AddDate(0, 6, 0).String() != want.Round(0).AddDate(0, 6, 0).String() {
			t.Errorf("%v came back as %v", want, got)
		}
	}
	survive(t, time.Time{}, winter)

	elsewhere := strings.Replace(string(encoded(winter.In(newYork))), "New_York", "Atlantis", 1)
	if got := decoded[time.Time](t, []byte(elsewhere)).Format(time.RFC3339); got != "2024-01-15T07:00:00-05:00" {
		t.Errorf("in a zone that is not known here, the time is %s", got)
	}
}

func TestProtobufMessagesSurvive(t *testing.T) {
	type event struct {
		At, Never *timestamppb.Timestamp
		body      *structpb.Struct
	}
	want := event{At: &timestamppb.Timestamp{Seconds: 7}, body: must(structpb.NewStruct(map[string]any{"a": 1, "b": []any{"c"}, "d": nil}))}
	got := again(t, want)
	if !proto.Equal(got.At, want.At) || got.Never != nil || !proto.Equal(got.body, want.body) {
		t.Errorf("%v came back as %v", want, got)
	}
	for range 20 {
		if !slices.Equal(encoded(want), encoded(got)) {
			t.Fatal("equal messages have different bytes")
		}
	}
}

func TestDecodeOverwritesAndReusesNothing(t *testing.T) {
	type cached struct {
		Items []int
		Done  chan int `weir:"-"`
	}
	old := []int{1, 2, 3}
	v := cached{old, make(chan int)}
	if err := must(For[cached]()).Decode(encoded(cached{[]int{9}, v.Done}), &v); err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(v, cached{Items: []int{9}}) || old[0] != 1 {
		t.Errorf("decoded %v, and the old slice is now %v", v, old)
	}
}

func traitsOf[T any]() [2]bool {
	c := must(For[T]())
	return [2]bool{c.Flat(), c.Plain()}
}

func TestFlatAndPlain(t *testing.T) {
	flat, plain, deep := [2]bool{true, true}, [2]bool{false, true}, [2]bool{}
	type skips struct {
		A int `weir:"-"`
	}
	for i, c := range [][2][2]bool{
		{traitsOf[[3]struct{ a, b int8 }](), flat}, {traitsOf[[1]string](), plain}, {traitsOf[time.Time](), plain},
		{traitsOf[[]byte](), deep}, {traitsOf[*int](), deep}, {traitsOf[map[int]int](), deep},
		{traitsOf[netip.Addr](), deep}, {traitsOf[skips](), deep}, {traitsOf[struct{ _ *int }](), deep},
	} {
		if c[0] != c[1] {
			t.Errorf("case %d: flat and plain are %v, want %v", i, c[0], c[1])
		}
	}
}

func refusal[T any]() error {
	_, err := For[T]()
	return err
}

func TestRefusalsNameTheField(t *testing.T) {
	type order struct {
		Items []struct{ done chan int }
	}
	wantError(t, refusal[order](), "codec.order", "field Items[].done is a chan int", `weir:"-"`)
	wantError(t, refusal[struct{ Call *func() }](), "field Call is a func()")
	wantError(t, refusal[struct{ Extra map[string]any }](), "field Extra[]", "concrete type")
	wantError(t, refusal[error](), "the value is a error")
	wantError(t, refusal[struct{ P unsafe.Pointer }](), "field P")
	wantError(t, refusal[struct{ Seen map[*int]bool }](), "field Seen[key]", "address")
	wantError(t, refusal[struct{ Zone *time.Location }](), "field Zone", "name")
	wantError(t, refusal[struct{ H unique.Handle[string] }](), "field H")
	wantError(t, refusal[struct {
		A int `weir:"omitempty"`
	}](), "field A", `"omitempty"`)
	wantError(t, refusal[struct {
		A, B int `weir:"was=C"`
	}](), "field B", "only one")
	wantError(t, refusal[map[struct {
		A int `weir:"-"`
	}]int](), "field [key].A", "merge")
	wantError(t, refusal[*[1 << 29]byte](), "use slices")
}

func failure[T any](t *testing.T, v T) error {
	t.Helper()
	out, err := must(For[T]()).Append([]byte("before"), &v)
	if string(out) != "before" {
		t.Errorf("a failed Append left %d bytes", len(out))
	}
	return err
}

func TestValuesThatCannotComeBackAreRefused(t *testing.T) {
	ring := &link{}
	ring.Next = ring
	wantError(t, failure(t, ring), "cyclic")
	list := &structpb.ListValue{}
	list.Values = append(list.Values, structpb.NewListValue(list))
	wantError(t, failure(t, list), "cyclic")
	wantError(t, failure(t, map[float64]int{math.NaN(): 1}), "NaN")
	wantError(t, failure(t, map[time.Time]int{time.Now(): 1}), "UTC")
	wantError(t, failure(t, []code{{[]byte("bad")}}), "codec.code", "a bad code")

	var chain *link
	for range maxDepth {
		chain = &link{chain}
	}
	survive(t, chain)
	wantError(t, failure(t, &link{chain}), "1000 levels")
}

func TestFlatViews(t *testing.T) {
	type point struct {
		X int8
		Y float64
	}
	want := []point{{1, 2}, {-3, 4}}
	for skew := range 8 {
		buf := AppendFlat(AppendFlat(make([]byte, skew, 64), want[0]), want[1])[skew:]
		if got := must(ViewFlat[point](buf, 2)); !slices.Equal(got, want) {
			t.Errorf("%d bytes off alignment: got %v", skew, got)
		}
	}
	for _, n := range []int{-2, 1, 3, math.MaxInt/8 + 3} {
		if _, err := ViewFlat[point](BytesOf(want), n); err == nil {
			t.Errorf("two values passed for %d", n)
		}
	}
	if got := must(ViewFlat[struct{}](nil, 3)); len(got) != 3 {
		t.Errorf("got %d empty values", len(got))
	}
}

func TestByteSlicesOfABatchDoNotOverlap(t *testing.T) {
	c, err := For[[]byte]()
	if err != nil {
		t.Fatal(err)
	}
	first, second := []byte("a"), []byte("b")
	src, _ := c.Append(nil, &first)
	src, _ = c.Append(src, &second)
	got := make([][]byte, 2)
	if err := c.DecodeBatch(src, got); err != nil {
		t.Fatal(err)
	}
	clear(src)
	got[0] = append(got[0], 'x')
	if string(got[0]) != "ax" || string(got[1]) != "b" {
		t.Fatalf("got %q", got)
	}
}
