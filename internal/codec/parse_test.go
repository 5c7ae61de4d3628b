package codec

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
)

// storedSchemaOf returns what a reader of a snapshot knows of T.
func storedSchemaOf[T any]() *Schema {
	return must(ParseSchema(must(For[T]()).Schema().WithMessages()))
}

// shows checks a value's JSON, and its exact JSON, which is the same unless it is given.
func shows[T any](t *testing.T, v T, text ...string) {
	t.Helper()
	s, data := storedSchemaOf[T](), encoded(v)
	plain, exact := must(s.AppendJSON(nil, data)), must(s.AppendExactJSON(nil, data))
	if string(plain) != text[0] || string(exact) != text[len(text)-1] {
		t.Errorf("%T shows as %s and exactly as %s, want %s", v, plain, exact, text)
	}
	if back, err := s.ParseJSON([]byte("x"), exact); err != nil || !bytes.Equal(back[1:], data) {
		t.Errorf("%s parses as %x, %v; want %x", exact, back[1:], err, data)
	}
}

type stage int

var stages = []string{"open", "", "settled"}

func (s stage) MarshalText() ([]byte, error) { return []byte(stages[s]), nil }

func (s *stage) UnmarshalText(text []byte) error {
	*s = stage(slices.Index(stages, string(text)))
	return nil
}

// iban stores its text.
type iban struct{ text string }

func (i iban) MarshalText() ([]byte, error)       { return []byte(i.text), nil }
func (i iban) MarshalBinary() ([]byte, error)     { return i.MarshalText() }
func (i *iban) UnmarshalBinary(data []byte) error { return i.UnmarshalText(data) }

func (i *iban) UnmarshalText(text []byte) error {
	i.text = string(text)
	return nil
}

// Decimal has the name of shopspring's type, and other bytes.
type Decimal struct{ cents uint64 }

func (d Decimal) MarshalBinary() ([]byte, error) {
	return binary.BigEndian.AppendUint64(nil, d.cents), nil
}
func (*Decimal) UnmarshalBinary([]byte) error { return errors.ErrUnsupported }

const someUUID = "6ba7b810-9dad-11d1-80b4-00c04fd430c8"

func TestADecimalOfTheFirstReleaseIsOnlyAGuess(t *testing.T) {
	s := must(ParseSchema(withoutText(storedSchemaOf[Decimal]().String())))
	data := encoded(Decimal{0x02010101})
	text := string(must(s.AppendExactJSON(nil, data)))
	if want := `{"$stored":"CQAAAAACAQEB","$ifShopspring":"65793"}`; text != want {
		t.Errorf("it shows as %s, want %s", text, want)
	}
	if back, err := s.ParseJSON(nil, []byte(text)); err != nil || !bytes.Equal(back, data) {
		t.Errorf("%s parses as %x, %v", text, back, err)
	}
	for _, edit := range []string{`"12.50"`, strings.Replace(text, "65793", "1", 1)} {
		if _, err := s.ParseJSON(nil, []byte(edit)); err == nil {
			t.Errorf("%s was accepted", edit)
		}
	}
}

func TestValuesShowAsPeopleWriteThem(t *testing.T) {
	for _, text := range []string{"74110.29", "-0.050", "12", "0.00", "123456789012345678901234567890.1", "1e-200"} {
		shows(t, decimal.RequireFromString(text), `"`+text+`"`)
	}
	shows(t, decimal.Decimal{}, `"0"`)
	shows(t, decimal.NewFromInt(0), `"0"`, `"+0"`)
	shows(t, decimal.New(-12, 3), `"-12000"`, `"-12e3"`)
	shows(t, Decimal{0x02010101}, `"AAAAAAIBAQE="`)
	shows(t, uuid.MustParse(someUUID), `"`+someUUID+`"`)
	shows(t, uuid.Nil, `"`+uuid.Nil.String()+`"`)
	shows(t, []stage{0, 1, 2, 3, -1}, `["open",1,"settled",3,-1]`)
	shows(t, map[stage]stage{2: 0}, `{"2":"open"}`)
	shows(t, iban{"DE89"}, `"DE89"`)
	shows(t, timestamppb.New(time.Unix(3, 0)), `"1970-01-01T00:00:03Z"`)
	shows(t, &weirpb.Ack{Task: 2, Part: &weirpb.File{Name: "a"}}, `{"task":2,"part":{"name":"a"}}`)
	shows(t, []*weirpb.Barrier{{Kind: weirpb.Barrier_STOP}, nil}, `[{"kind":"STOP"},null]`)
	shows(t, must(structpb.NewStruct(map[string]any{"b": 1, "a": "x"})), `{"a":"x","b":1}`)
	shows(t, big.NewRat(1, 3), `"1/3"`)
	shows(t, big.NewFloat(1.5), `"1.5"`)
	shows(t, netip.MustParsePrefix("10.0.0.0/8"), `"10.0.0.0/8"`)
	shows(t, netip.Addr{}, `"invalid IP"`)
	shows(t, must(url.Parse("https://example.com/a?b")), `"https://example.com/a?b"`)
}

func TestExactJSONLosesNothing(t *testing.T) {
	shows(t, "a\xff\ufffd😀\\udcff", `"a\udcff`+"\ufffd"+`😀\\udcff"`)
	shows(t, math.NaN(), `"NaN"`)
	shows(t, math.Float64frombits(0xfff8<<48), `"NaN"`, `"NaN:fff8000000000000"`)
	shows(t, math.Copysign(0, -1), `-0`)
	shows(t, new([]int(nil)), `null`, `{"$stored":"AQA="}`)
	shows(t, &map[string]string{"$stored": ""}, `{"$stored":"AQIHJHN0b3JlZAA="}`)
	at := time.Unix(0, 0)
	shows(t, at.In(must(time.LoadLocation("Asia/Tokyo"))), `"1970-01-01T09:00:00+09:00"`, `"1970-01-01T09:00:00+09:00[Asia/Tokyo]"`)
	shows(t, at.In(time.FixedZone("", 3600)), `"1970-01-01T01:00:00+01:00"`, `"1970-01-01T01:00:00+01:00[fixed]"`)

	unknown := &weirpb.Barrier{}
	unknown.ProtoReflect().SetUnknown([]byte{0xf8, 0x07, 1})
	shows(t, unknown, `{}`, `{"$stored":"AQP4BwE="}`)

	rng := rand.New(rand.NewPCG(1, 2))
	parsesBack(t, at, at.In(time.FixedZone("odd", 61)), time.Unix(1<<40, 0).UTC())
	parsesBack(t, new(big.Float).SetPrec(200).SetInt64(3))
	for range 200 {
		parsesBack(t, random[map[int8][]*struct {
			A [2]string
			B map[string]complex64
			C map[bool][]byte
			D **uint16
			E struct{}
		}](rng))
	}
	s := storedSchemaOf[everything]()
	if back := must(s.ParseJSON(nil, must(s.AppendExactJSON(nil, sample())))); !bytes.Equal(back, sample()) {
		t.Errorf("the sample came back as %x", back)
	}
}

func parsesBack[T any](t *testing.T, values ...T) {
	t.Helper()
	s := storedSchemaOf[T]()
	for _, v := range values {
		text := must(s.AppendExactJSON(nil, encoded(v)))
		if back, err := s.ParseJSON(nil, text); err != nil || !json.Valid(text) || !bytes.Equal(back, encoded(v)) {
			t.Fatalf("%s parses as %x, %v; want %x", text, back, err, encoded(v))
		}
	}
}

type payment struct {
	Amount decimal.Decimal
	ID     uuid.UUID
	Stage  stage
	Items  []struct{ Count uint8 }
}

func TestJSONThatDoesNotFitIsRefusedByField(t *testing.T) {
	s := storedSchemaOf[payment]()
	good := `{ "Items":[{"Count":1}], "Stage":"settled", "Amount":12.50, "ID":"` + someUUID + `" }`
	if got := decoded[payment](t, must(s.ParseJSON(nil, []byte(good)))); got.Amount.String() != "12.5" || got.ID.String() != someUUID || got.Stage != 2 || got.Items[0].Count != 1 {
		t.Errorf("got %+v", got)
	}
	for _, c := range []struct{ old, new, want string }{
		{`:1}`, `:256}`, "field Items[].Count must be uint8"},
		{`12.50`, `"12,50"`, "field Amount must be a decimal"},
		{`12.50`, `".-5"`, "field Amount must be a decimal"},
		{`6ba7`, `6ba`, "field ID must be a UUID"},
		{`settled`, `paid`, "one of open, settled"},
		{`"Stage":"settled",`, ``, "field Stage exactly once"},
		{`"Stage":"settled",`, `"Stage":0,"Stage":1,`, "field Stage exactly once"},
		{`"Stage"`, `"stage"`, `no field "stage"`},
		{`" }`, `" } 1`, "the value must be struct"},
	} {
		_, err := s.ParseJSON(nil, []byte(strings.Replace(good, c.old, c.new, 1)))
		wantError(t, err, c.want)
	}
	_, err := schemaOf[nested]().ParseJSON(nil, bytes.Repeat([]byte("["), 1<<20))
	wantError(t, err, "levels deep")
}

func TestTextFormsCauseNoMigration(t *testing.T) {
	type all struct {
		P payment
		M *weirpb.Ack
	}
	now := storedSchemaOf[all]()
	first := must(ParseSchema(regexp.MustCompile(`,"(text":"\w+"|names":\[.*?\])`).ReplaceAllString(now.String(), "")))
	if first.String() == now.String() || !SameSchema(first.String(), now.WithMessages()) ||
		!must(NewConversion(first, must(ParseSchema(now.WithMessages())))).Identical() {
		t.Errorf("a restore of %s would migrate", first)
	}
	text := must(first.AppendJSON(nil, encoded(all{P: payment{Amount: decimal.New(150, -2)}})))
	if !bytes.Contains(text, []byte(`"$ifShopspring":"1.50"},"ID":"00000000-`)) {
		t.Errorf("a value of the first release shows as %s", text)
	}
	if !SameKey(keySchemaOf[[16]byte](), keySchemaOf[uuid.UUID]()) {
		t.Error("a UUID key of the first release would be refused")
	}
}

func TestKeysWithATextForm(t *testing.T) {
	s, id := keySchemaOf[uuid.UUID](), uuid.MustParse(someUUID)
	if text := must(s.AppendKeyJSON(nil, id[:])); string(text) != `"`+someUUID+`"` || !bytes.Equal(must(s.ParseKey(someUUID)), id[:]) {
		t.Errorf("the key shows as %s, or does not parse", text)
	}
	if !bytes.Equal(must(keySchemaOf[stage]().ParseKey("settled")), must(KeyFor[stage]()).Append(nil, 2)) {
		t.Error("a name does not stand for its number")
	}
	_, err := s.ParseKey("apple")
	wantError(t, err, "the key must be a UUID")
	_, err = keySchemaOf[string]().ParseKeyJSON(nil, []byte("42"))
	wantError(t, err, "the key must be a string")
}

func FuzzParsedJSONIsAValidEncoding(f *testing.F) {
	s := storedSchemaOf[everything]()
	f.Add(must(s.AppendExactJSON(nil, sample())))
	f.Fuzz(func(t *testing.T, text []byte) {
		data, err := s.ParseJSON(nil, text)
		if err != nil {
			return
		}
		if back := must(s.ParseJSON(nil, must(s.AppendExactJSON(nil, data)))); !bytes.Equal(back, data) {
			t.Fatalf("%s is %x, and then %x", text, data, back)
		}
	})
}
