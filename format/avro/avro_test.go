package avro_test

import (
	"fmt"
	"math"
	"math/big"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/google/uuid"
	"github.com/shopspring/decimal"
	lib "github.com/twmb/avro"
	"pgregory.net/rapid"

	"github.com/weirstream/weir/format"
	"github.com/weirstream/weir/format/avro"
	"github.com/weirstream/weir/format/schema"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func read[T any](text string, message []byte) (record T, err error) {
	decode, err := avro.Format[T]().NewDecoder(&schema.Schema{Text: text})
	if err != nil {
		return record, err
	}
	err = decode(message, &record)
	return record, err
}

func write[T any](text string, record T) ([]byte, error) {
	encode, err := avro.Format[T]().NewEncoder(&schema.Schema{Text: text})
	if err != nil {
		return nil, err
	}
	return encode(nil, &record)
}

func decoderOf[T any](text string) format.Decoder[T] {
	return must(avro.Format[T]().NewDecoder(&schema.Schema{Text: text}))
}

func encoderOf[T any](text string) format.Encoder[T] {
	return must(avro.Format[T]().NewEncoder(&schema.Schema{Text: text}))
}

// written returns what the library writes.
func written(text string, value any) []byte { return must(lib.MustParse(text).Encode(value)) }

func says(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("want %q in the error, got: %v", phrase, err)
		}
	}
}

type line struct {
	SKU   string  `avro:"sku"`
	Count int16   `avro:"count"`
	Next  *line   `avro:"next"`
	Share float32 `avro:"share"`
}

type everything struct {
	Flag   bool             `avro:"flag"`
	Small  int32            `avro:"small"`
	Large  int64            `avro:"large"`
	Count  uint32           `avro:"count"`
	Ratio  float64          `avro:"ratio"`
	Name   string           `avro:"name"`
	Raw    []byte           `avro:"raw"`
	Hash   [4]byte          `avro:"hash"`
	ID     uuid.UUID        `avro:"id"`
	Note   *string          `avro:"note"`
	Lines  []line           `avro:"lines"`
	Matrix [][]int64        `avro:"matrix"`
	One    map[string]*line `avro:"one"`
	Placed time.Time        `avro:"placed"`
	Due    time.Time        `avro:"due,date"`
	Clock  time.Duration    `avro:"clock,time-millis"`
	Total  *big.Rat         `avro:"total,decimal(30,4)"`
}

func drawEverything(t *rapid.T) everything {
	drawLine := rapid.Custom(func(t *rapid.T) line {
		l := line{SKU: rapid.String().Draw(t, ""), Count: rapid.Int16().Draw(t, ""), Share: rapid.Float32().Draw(t, "")}
		if rapid.Bool().Draw(t, "") {
			l.Next = &line{SKU: "inner"}
		}
		return l
	})
	total := new(big.Int).Mul(big.NewInt(rapid.Int64().Draw(t, "")), big.NewInt(int64(rapid.Int32().Draw(t, ""))))
	return everything{
		rapid.Bool().Draw(t, ""), rapid.Int32().Draw(t, ""), rapid.Int64().Draw(t, ""), rapid.Uint32().Draw(t, ""), rapid.Float64().Draw(t, ""),
		rapid.String().Draw(t, ""), rapid.SliceOf(rapid.Byte()).Draw(t, ""), rapid.Make[[4]byte]().Draw(t, ""), rapid.Make[[16]byte]().Draw(t, ""),
		rapid.Ptr(rapid.String(), true).Draw(t, ""), rapid.SliceOf(drawLine).Draw(t, ""), rapid.Make[[][]int64]().Draw(t, ""),
		rapid.MapOfN(rapid.String(), rapid.Ptr(drawLine, true), 0, 1).Draw(t, ""), // The library writes a map in any order.
		time.UnixMicro(rapid.Int64Range(-1<<60, 1<<60).Draw(t, "")).UTC(), time.Unix(86400*int64(rapid.Int16().Draw(t, "")), 0).UTC(),
		time.Duration(rapid.IntRange(0, 86_399_999).Draw(t, "")) * time.Millisecond, new(big.Rat).SetFrac(total, big.NewInt(10_000)),
	}
}

var equally = cmp.Options{cmpopts.EquateEmpty(), cmp.Comparer(func(a, b *big.Rat) bool { return a.Cmp(b) == 0 })}

func TestBytesAndValuesAreTheLibrarys(t *testing.T) {
	f := avro.Format[everything](avro.Namespace("shop"))
	own := must(f.Own())
	twin, encode, decode := lib.MustParse(own.Text), must(f.NewEncoder(own)), must(f.NewDecoder(own))
	rapid.Check(t, func(t *rapid.T) {
		want := drawEverything(t)
		message := must(twin.Encode(&want))
		if got := must(encode(nil, &want)); string(got) != string(message) {
			t.Fatalf("wrote %x, and the library %x", got, message)
		}
		var got, damaged everything
		if err := decode(message, &got); err != nil || !cmp.Equal(got, want, equally) {
			t.Fatal(err, cmp.Diff(got, want, equally))
		}
		if decode(message[:rapid.IntRange(0, len(message)-1).Draw(t, "cut")], &damaged) == nil {
			t.Fatal("a part of a message was read")
		}
		// Whatever is still read after a change, the library reads the same.
		damaged, want = everything{}, everything{}
		message[rapid.IntRange(0, len(message)-1).Draw(t, "place")] = rapid.Byte().Draw(t, "byte")
		if decode(message, &damaged) == nil {
			if _, err := twin.Decode(message, &want); err == nil && !cmp.Equal(damaged, want, equally, cmpopts.EquateNaNs()) {
				t.Fatal(cmp.Diff(damaged, want, equally))
			}
		}
	})
}

func TestEveryTypeIsPassedOver(t *testing.T) {
	text := must(avro.Format[everything]().Own()).Text
	rapid.Check(t, func(t *rapid.T) {
		whole := drawEverything(t)
		if got, err := read[struct{ Total *big.Rat }](text, written(text, &whole)); err != nil || got.Total.Cmp(whole.Total) != 0 {
			t.Fatal(got, err)
		}
	})
}

func record(fields ...string) string {
	return `{"type":"record","name":"R","namespace":"test","fields":[` + strings.Join(fields, ",") + `]}`
}

func typed(name, kind string) string { return fmt.Sprintf(`{"name":%q,"type":%s}`, name, kind) }

func TestAnotherSchemaIsResolvedIntoTheStruct(t *testing.T) {
	type audit struct{ CreatedBy string }
	type order struct {
		audit
		ID       int64           `json:"id"`
		Amount   float64         `avro:",alias=cents"`
		Currency string          `avro:"currency,default=EUR, or so"`
		Retries  *int            `avro:",default=3"`
		Tags     []string        `avro:",default=[\"new\"]"`
		Fee      decimal.Decimal `avro:",decimal(5,2),default=0.25"`
		Coupon   *string
		Local    chan int `json:"-"`
	}
	text := record(typed("gone", `{"type":"map","values":"string"}`), typed("cents", `"int"`), typed("created_by", `["null","string"]`), typed("id", `["int","long"]`))
	got, err := read[order](text, written(text, map[string]any{"gone": map[string]string{"a": "b"}, "cents": 250, "created_by": "ann", "id": int64(7)}))
	want := order{audit{"ann"}, 7, 250, "EUR, or so", new(3), []string{"new"}, decimal.New(25, -2), nil, nil}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}

	// The derived schema has the same defaults, for other readers.
	var filled map[string]any
	own := lib.MustParse(must(avro.Format[order]().Own()).Text)
	must(own.Decode(must(own.Encode(map[string]any{"CreatedBy": "", "id": 1, "Amount": 0})), &filled))
	if got := fmt.Sprintln(filled["currency"], filled["Retries"], filled["Tags"], filled["Fee"], filled["Coupon"]); got != "EUR, or so 3 [new] 1/4 <nil>\n" {
		t.Errorf("the defaults are %s", got)
	}
}

func TestAFieldThatTheStructLacksIsWrittenAsItsDefault(t *testing.T) {
	text := record(`{"name":"a","type":{"type":"enum","name":"Size","symbols":["S","M"]}}`, `{"name":"b","type":"Size","default":"M"}`, `{"name":"c","type":["null","long"],"default":null}`)
	if got, err := write(text, struct{ A string }{"S"}); err != nil || string(got) != "\x00\x02\x00" {
		t.Errorf("got %x, %v", got, err)
	}
}

func TestReferencesAreResolved(t *testing.T) {
	address := &schema.Schema{Name: "geo.Address", Text: `{"type":"record","name":"Address","namespace":"geo","fields":[{"name":"city","type":"string"}]}`}
	type place struct{ City string }
	type trip struct{ From, To place }
	decode := must(avro.Format[trip]().NewDecoder(&schema.Schema{Text: record(typed("from", `"geo.Address"`), typed("to", `"geo.Address"`)), References: []*schema.Schema{address}}))
	var got trip
	if err := decode([]byte("\x02a\x02b"), &got); err != nil || got != (trip{place{"a"}, place{"b"}}) {
		t.Error(got, err)
	}
}

func TestAUnionOfSeveralTypesIsAStructOfPointers(t *testing.T) {
	type card struct{ Number string }
	type payment struct {
		Card *card
		Long *int64
	}
	text := `["null",{"type":"record","name":"Card","fields":[{"name":"number","type":"string"}]},"long"]`
	for message, want := range map[string]*payment{"\x00": nil, "\x02\x027": {Card: &card{"7"}}, "\x04\x06": {Long: new(int64(3))}} {
		if got, err := read[*payment](text, []byte(message)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q was read as %v, %v", message, got, err)
		}
		if got, err := write(text, want); err != nil || string(got) != message {
			t.Errorf("%v was written as %q, %v", want, got, err)
		}
	}
	_, err := write(text, payment{&card{}, new(int64)})
	says(t, err, "2 of its fields are set")
	_, err = read[struct{ Card *card }](text, nil)
	says(t, err, "no field for the union's long")
}

func TestEveryMisfitIsNamed(t *testing.T) {
	type item struct{ Price int }
	type order struct {
		ID     int64
		Placed time.Time
		Items  []item
		Extra  string
	}
	text := record(typed("id", `"string"`), typed("placed", `"long"`), typed("needed", `"int"`),
		typed("items", `{"type":"array","items":{"type":"record","name":"Item","fields":[{"name":"price","type":"double"}]}}`))
	both := []string{"field ID: it is string in the schema, and int64 in Go", "field Placed: it is long", "timestamp-millis", "field Items[].Price: it is double", "field Extra: it is not in the schema"}
	_, err := read[order](text, nil)
	says(t, err, both...)
	_, err = write(text, order{})
	says(t, err, append(both, "field needed: it is not in the struct")...)
	_, err = read[struct{ Other *int }](text, nil)
	says(t, err, "shares no field")
	_, err = avro.Format[struct {
		A any
		B int `avro:",nonsense"`
		C int `avro:",default=x"`
	}]().Own()
	says(t, err, "field A: Avro has no type", `field B: its avro tag has the unknown option "nonsense"`, "field C: its default is no int")
}

func readError[T any](text string, value any) error {
	_, err := read[T](text, written(text, value))
	return err
}

func writeError[T any](text string, value T) error {
	_, err := write(text, value)
	return err
}

const (
	money      = `{"type":"bytes","logicalType":"decimal","precision":22,"scale":2}`
	fixedMoney = `{"type":"fixed","name":"M","size":10,"logicalType":"decimal","precision":22,"scale":2}`
	millis     = `{"type":"long","logicalType":"timestamp-millis"}`
)

func TestNoValueChangesInSilence(t *testing.T) {
	loop := &line{}
	loop.Next = loop
	for i, c := range []struct {
		err    error
		phrase string
	}{
		{readError[int32](`"long"`, 1<<31), "2147483648 does not fit"},
		{readError[uint64](`"long"`, -1), "-1 does not fit"},
		{readError[float64](`"long"`, 1<<53+1), "does not fit"},
		{readError[float64](`"long"`, math.MaxInt64), "does not fit"},
		{readError[float32](`"double"`, 0.1), "would lose digits"},
		{readError[float64](money, "12345678901234567.89"), "would lose digits"},
		{readError[int64](money, "1.50"), "would lose digits"},
		{readError[int8](money, "300.00"), "would lose digits"},
		{readError[int64](`["null","long"]`, nil), "null would be read as zero"},
		{readError[decimal.Decimal](`["null",`+money+`]`, nil), "null would be read as zero"},
		{readError[string](`"bytes"`, []byte{0xff}), "not UTF-8"},
		{readError[time.Duration](`{"type":"long","logicalType":"time-micros"}`, int64(math.MaxInt64)), "does not fit"},
		{readError[map[string][]int8](`{"type":"map","values":{"type":"array","items":"int"}}`, map[string][]int{"k": {1, 200}}), `"[k][1]": 200`},
		{writeError(`"int"`, 1<<31), "does not fit"},
		{writeError(`"long"`, uint64(1<<63)), "does not fit"},
		{writeError(`"float"`, 0.1), "would lose digits"},
		{writeError(money, decimal.New(1005, -3)), "too many digits after the point"},
		{writeError(money, big.NewRat(1, 3)), "too many digits after the point"},
		{writeError(money, "100000000000000000000"), "too large"},
		{writeError(money, math.NaN()), "no number"},
		{writeError(money, "0x10"), "no number"},
		{writeError(millis, time.Unix(1, 1000)), "Truncate(1ms)"},
		{writeError(`{"type":"long","logicalType":"timestamp-nanos"}`, time.Time{}), "out of the range"},
		{writeError(`{"type":"int","logicalType":"date"}`, time.Unix(60, 0).UTC()), "not at midnight"},
		{writeError(`{"type":"string","logicalType":"uuid"}`, "7"), "no UUID"},
		{writeError(`{"type":"enum","name":"E","symbols":["A"]}`, "B"), "not a symbol"},
		{writeError(`"string"`, "\xff"), "not UTF-8"},
		{writeError(`"long"`, (*int)(nil)), "it is nil"},
		{writeError(must(avro.Format[line]().Own()).Text, loop), "nest more than"},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) { says(t, c.err, c.phrase) })
	}
}

func TestDecimalsAreExactInEveryType(t *testing.T) {
	for _, text := range []string{money, fixedMoney} {
		for _, number := range []string{"0.00", "0.01", "-0.01", "1.27", "1.28", "-1.28", "-1.29", "19.99", "-92233720368547758.08", "-99999999999999999999.99"} {
			message := written(text, number)
			if got := must(read[string](text, message)); got != number {
				t.Errorf("%s was read as %s", number, got)
			}
			if got := must(write(text, must(read[decimal.Decimal](text, message)))); string(got) != string(message) {
				t.Errorf("%s was written as %x, and by the library as %x", number, got, message)
			}
		}
		if got := must(read[float64](text, must(write(text, 19.99)))); got != 19.99 {
			t.Errorf("19.99 became %v", got)
		}
	}
}

func TestDebeziumsTypesAreRead(t *testing.T) {
	type row struct {
		At    time.Time
		Price decimal.Decimal
	}
	text := record(typed("at", `{"type":"long","connect.name":"io.debezium.time.MicroTimestamp"}`),
		typed("price", `{"type":"record","name":"V","connect.name":"io.debezium.data.VariableScaleDecimal","fields":[{"name":"scale","type":"int"},{"name":"value","type":"bytes"}]}`))
	got, err := read[row](text, written(text, map[string]any{"at": 1_500_000, "price": map[string]any{"scale": 3, "value": []byte{0x04, 0xd2}}}))
	if err != nil || !got.At.Equal(time.UnixMilli(1500)) || got.Price.String() != "1.234" {
		t.Error(got, err)
	}
}

func TestAMessageCannotClaimMoreThanItHolds(t *testing.T) {
	huge := []byte("\xfe\xff\xff\xff\xff\xff\xff\xff\x7f")
	_, err := read[[]*int](`{"type":"array","items":"null"}`, huge)
	says(t, err, "not written with this schema")
	_, err = read[string](`"string"`, huge)
	says(t, err, "not written with this schema")
	_, err = read[int](`"int"`, []byte{2, 2})
	says(t, err, "1 bytes follow")
	_, err = read[struct{ B int }](record(typed("a", `["null","R"]`), typed("b", `"int"`)), []byte(strings.Repeat("\x02", 5000)))
	says(t, err, "nest more than")
}
