package format

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

type (
	Inner struct {
		A    int
		Both string
		Tag  string `json:"Won"`
	}
	Other struct {
		Both, Won string
		*Other
		Deep uint8 `json:"a deep name that is long"`
	}
	hidden  struct{ H float32 }
	shouted string
	letter  byte
	cents   struct{ n int64 }
	chain   struct {
		Next *chain           `json:"next,omitempty"`
		Kids map[string]chain `json:"kids,omitempty"`
		N    int8             `json:"n,omitzero"`
	}
)

func (s *shouted) MarshalText() ([]byte, error) { return []byte(*s + "!"), nil }
func (s *shouted) UnmarshalText(text []byte) error {
	*s = shouted(strings.TrimSuffix(string(text), "!"))
	return nil
}

func (c cents) MarshalJSON() ([]byte, error)     { return fmt.Appendf(nil, "[ %d ]", c.n), nil }
func (c *cents) UnmarshalJSON(text []byte) error { c.n = int64(len(text)); return nil }
func (c cents) IsZero() bool                     { return c.n%2 == 0 }

type everything struct {
	Inner
	*Other
	hidden
	S       string `json:"s"`
	I       int64
	U       uint16
	F       float64
	B       bool
	P       *int
	T       time.Time
	L       []Inner
	R       [2]float32
	M       map[string]string
	K       map[int8][]byte
	X       any
	N       json.Number
	Raw     json.RawMessage
	Q       int      `json:",string"`
	QS      string   `json:",string"`
	QP      *float64 `json:"qp,string"`
	Shout   map[shouted]shouted
	Cents   cents
	Chain   chain
	Skipped int `json:"-"`
	Dash    int `json:"-,"` //nolint:staticcheck // Package json takes this for the name "-", and so must we.
}

// isStricter reports whether an error is one of those that package json does not have.
func isStricter(err error) bool {
	return slices.ContainsFunc([]error{errNull, errSurrogate, errArrayLength, errTwoNames, errNotTime}, func(e error) bool { return errors.Is(err, e) }) ||
		strings.Contains(err.Error(), "shares no name") || strings.Contains(err.Error(), "it is null") || strings.Contains(err.Error(), `option "string"`)
}

// repeatsAName reports whether an object has one name twice, in any letter case. Package json merges such values.
func repeatsAName(tokens *json.Decoder) bool {
	opening, _ := tokens.Token()
	if opening != json.Delim('{') && opening != json.Delim('[') {
		return false
	}
	for seen := map[string]bool{}; tokens.More(); {
		if opening == json.Delim('{') {
			name, _ := tokens.Token()
			folded := foldCase(name.(string))
			if seen[folded] {
				return true
			}
			seen[folded] = true
		}
		if repeatsAName(tokens) {
			return true
		}
	}
	_, _ = tokens.Token()
	return false
}

// readsLikePackageJSON returns a check of one decoder, which gets all the messages so that it learns from them.
func readsLikePackageJSON(typ reflect.Type) func(*testing.T, []byte) {
	d := newJSONDecoder(typ, settingsOf(nil))
	return func(t *testing.T, message []byte) {
		t.Helper()
		got, want := reflect.New(typ), reflect.New(typ)
		err := d.decode(slices.Clip(message), got.UnsafePointer())
		if !bytes.HasPrefix(message, []byte("{")) {
			message = bytes.TrimPrefix(message, []byte(byteOrderMark))
		}
		message = bytes.TrimSpace(message)
		valid := json.Valid(message) && utf8.Valid(message)
		if valid == (errors.Is(err, ErrNotJSON) || errors.Is(err, ErrNotText)) {
			t.Fatalf("%q is valid: %v, and the error is %v", message, valid, err)
		}
		tokens := json.NewDecoder(bytes.NewReader(message))
		tokens.UseNumber()
		if !valid || repeatsAName(tokens) {
			return
		}
		switch wantErr := json.Unmarshal(message, want.Interface()); {
		case err != nil && wantErr == nil && !isStricter(err):
			t.Fatalf("%s is refused for a %v: %v", message, typ, err)
		case err == nil && wantErr != nil && !isLaxer(wantErr):
			t.Fatalf("%s is read into a %v, and package json says: %v", message, typ, wantErr)
		case err == nil && wantErr == nil && !alike(got.Elem(), want.Elem()):
			t.Fatalf("%s is read as\n%#v, and by package json as\n%#v", message, got.Elem(), want.Elem())
		}
	}
}

// isLaxer reports whether package json has refused a time or an integer, for which we take more spellings.
func isLaxer(err error) bool {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		number, _ := strings.CutPrefix(wrong.Value, "number ")
		exact, ok := new(big.Rat).SetString(number)
		return isInteger(wrong.Type) && strings.ContainsAny(number, ".eE-") && (!ok || exact.IsInt())
	}
	return strings.Contains(err.Error(), "parsing time") || strings.Contains(err.Error(), "Time.UnmarshalJSON")
}

// alike compares values, but not the names of their times' zones.
func alike(a, b reflect.Value) bool {
	first, err := json.Marshal(a.Addr().Interface())
	second, _ := json.Marshal(b.Addr().Interface())
	return bytes.Equal(first, second) && (err == nil || reflect.DeepEqual(a.Interface(), b.Interface()))
}

func FuzzJSONDecoder(f *testing.F) {
	for _, seed := range []string{
		`{"A":1,"Both":"b","Won":"w","a deep name that is long":255,"H":1.5e10,"s":"\u00e9\n\ud83d\ude00é","I":-9223372036854775808,"U":1.0}`,
		`{"f":-0.1234567890123456789,"b":true,"p":null,"T":"2026-03-14T08:30:00.25+01:00","L":[{"a":1},{}],"R":[16777217,0.3],"M":{"a":"b","":null}}`,
		`{"K":{"-1":"AQI=","2":[1,2]},"X":{"a":[1,"b",null,true,{"c":[]}]},"N":"1e5","Raw":[ 1 ],"Q":"012","QS":"\"a\\n\"","qp":"1.5"}`,
		` { "Shout" : { "a!" : "b!" } , "Cents" : [ 1 ] , "Chain":{"next":{"n":1},"kids":{"a":{"kids":{"b":{}}}}},"Skipped":1,"-":2 } `,
		`[0,-0,1E+2,"` + strings.Repeat("long ", 30) + `\"", "` + strings.Repeat("é", 30) + `",false]`,
	} {
		f.Add([]byte(seed))
	}
	typed, untyped := readsLikePackageJSON(reflect.TypeFor[everything]()), readsLikePackageJSON(reflect.TypeFor[any]())
	f.Fuzz(func(t *testing.T, message []byte) {
		typed(t, message)
		untyped(t, message)
	})
}

func FuzzJSONNumber(f *testing.F) {
	f.Add(uint64(1999), uint8(2), int8(0))
	f.Add(uint64(1<<53+1), uint8(7), int8(-3))
	f.Add(uint64(1<<24+1), uint8(3), int8(3))
	for _, halfway := range []uint64{(1<<53 + 1) * 100, (1<<53+1)*100 + 1, (1<<53 + 3) * 100, (1<<24 + 1) * 100, (1<<24+1)*100 + 1, math.MaxInt64, 0} {
		f.Add(halfway, uint8(2), int8(0))
	}
	checks := []func(*testing.T, []byte){readsLikePackageJSON(reflect.TypeFor[float64]()), readsLikePackageJSON(reflect.TypeFor[float32]())}
	integer := decoderOf(f, JSON[int64]())
	f.Fuzz(func(t *testing.T, digits uint64, decimals uint8, exponent int8) {
		text := fmt.Sprintf("%0*d", decimals%25+1, int64(digits))
		if point := len(text) - int(decimals%25); point < len(text) {
			text = text[:point] + "." + text[point:]
		}
		if exponent != 0 {
			text += fmt.Sprint("e", exponent)
		}
		for _, check := range checks {
			check(t, []byte(text))
		}
		exact, _ := new(big.Rat).SetString(text)
		fits := json.Valid([]byte(text)) && exact.IsInt() && exact.Num().IsInt64()
		if got, err := integer(text); fits != (err == nil) || fits && got != exact.Num().Int64() {
			t.Fatalf("%s is read as %d, %v", text, got, err)
		}
	})
}

func TestShortNumbersAreRoundedAsByPackageStrconv(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	wide, narrow := decoderOf(t, JSON[float64]()), decoderOf(t, JSON[float32]())
	for range 100_000 {
		// Half of the numbers are next to the middle between two floats, where rounding is hardest.
		x := new(big.Float).SetPrec(pick(shapes{r}, uint(25), 54, 64, 64)).SetUint64(r.Uint64())
		text := x.SetMantExp(x, -r.IntN(70)).Text('f', 19)
		text = strings.TrimSuffix(text[:max(strings.IndexByte(text, '.'), 21-r.IntN(6))], ".")
		want64, _ := strconv.ParseFloat(text, 64)
		want32, _ := strconv.ParseFloat(text, 32)
		got64, _ := wide(text)
		got32, _ := narrow(text)
		if got64 != want64 || float64(got32) != want32 {
			t.Fatalf("%s is read as %v and %v", text, got64, got32)
		}
	}
}

func TestEveryByteIsJudgedAtEveryPlaceInAString(t *testing.T) {
	check := readsLikePackageJSON(reflect.TypeFor[string]())
	for place := range 80 {
		for c := range 256 {
			message := []byte(`"é` + strings.Repeat("x", 80) + `"`)
			message[len(`"é`)+place] = byte(c)
			check(t, message)
		}
	}
}

// shapes makes random types, and random values of them.
type shapes struct{ *rand.Rand }

var leafTypes = []reflect.Type{
	reflect.TypeFor[string](), reflect.TypeFor[bool](), reflect.TypeFor[int](), reflect.TypeFor[int8](), reflect.TypeFor[uint32](), reflect.TypeFor[uint64](),
	reflect.TypeFor[float32](), reflect.TypeFor[float64](), reflect.TypeFor[[]byte](), reflect.TypeFor[letter](), reflect.TypeFor[any](), timeType,
	reflect.TypeFor[time.Duration](), reflect.TypeFor[json.Number](), reflect.TypeFor[json.RawMessage](), reflect.TypeFor[netip.Addr](), reflect.TypeFor[big.Int](),
	reflect.TypeFor[shouted](), reflect.TypeFor[cents](), reflect.TypeFor[chain](), reflect.TypeFor[Other](), reflect.TypeFor[everything](), reflect.TypeFor[struct{}](),
}

func pick[T any](s shapes, choices ...T) T { return choices[s.IntN(len(choices))] }

func (s shapes) typ(depth int) reflect.Type {
	if depth == 0 {
		return pick(s, leafTypes...)
	}
	switch s.IntN(8) {
	case 0:
		return reflect.PointerTo(s.typ(depth - 1))
	case 1:
		return reflect.SliceOf(s.typ(depth - 1))
	case 2:
		// Inside a map or an interface, package json passes over the pointer methods of an array's elements, and we call them.
		if elem := s.typ(depth - 1); !strings.Contains(elem.String(), "shouted") && !strings.Contains(elem.String(), "big.Int") {
			return reflect.ArrayOf(s.IntN(3), elem)
		}
	case 3:
		return reflect.MapOf(pick(s, reflect.TypeFor[string](), reflect.TypeFor[int](), reflect.TypeFor[netip.Addr]()), s.typ(depth-1))
	}
	var fields []reflect.StructField
	if s.IntN(4) == 0 {
		fields = append(fields, reflect.StructField{Name: "Inner", Anonymous: true, Type: pick(s, reflect.TypeFor[Inner](), reflect.TypeFor[*Inner]())})
	}
	for i := range s.IntN(5) {
		tag := pick(s, "", "", "A", "Won", "<é>", fmt.Sprint("name_", i), "-") + pick(s, "", "", ",omitempty", ",omitzero", ",string", ",omitempty,string")
		fields = append(fields, reflect.StructField{Name: fmt.Sprint("F", i), Type: s.typ(s.IntN(depth)), Tag: reflect.StructTag(`json:"` + tag + `"`)})
	}
	return reflect.StructOf(fields)
}

func (s shapes) text() (text string) {
	for range s.IntN(5) {
		text += pick(s, "a", "plain text of some length ", "\"", "\\", "<&>", "é", "😀", "\u2028", "\xff", "\ufffd", "\b\f\n\x00\x7f")
	}
	return text
}

func (s shapes) fill(v reflect.Value, depth int) {
	if !v.CanSet() || depth == 0 || s.IntN(6) == 0 {
		return
	}
	switch p := v.Addr().Interface().(type) {
	case *time.Time:
		*p = time.Unix(s.Int64N(1<<38), pick(s, 0, 25e7, s.Int64N(1e9))).In(time.FixedZone("", pick(s, 0, 3600, -19800)))
	case *json.Number:
		*p = pick[json.Number](s, "1", "-1.5e3")
	case *json.RawMessage:
		*p = []byte(pick(s, `{ "a" : "<" }`, "null", "1"))
	case *netip.Addr:
		*p = netip.AddrFrom4([4]byte{10, 0, 0, byte(s.Int())})
	case *big.Int:
		p.Lsh(big.NewInt(s.Int64()), 20)
	case *cents:
		p.n = s.Int64()
	default:
		s.fillByKind(v, depth-1)
	}
}

func (s shapes) value(t reflect.Type, depth int) reflect.Value {
	v := reflect.New(t).Elem()
	s.fill(v, depth)
	return v
}

func (s shapes) fillByKind(v reflect.Value, depth int) {
	switch t := v.Type(); {
	case v.CanInt():
		v.SetInt(int64(s.Uint64()) >> s.IntN(64))
	case v.CanUint():
		v.SetUint(s.Uint64() >> s.IntN(64))
	case v.CanFloat():
		v.SetFloat(pick(s, float64(s.IntN(1e6))/100, s.NormFloat64()*math.Pow(10, float64(s.IntN(60)-30)), 1e21, 1e-6, math.Copysign(0, -1), 16777216))
	case t.Kind() == reflect.Bool:
		v.SetBool(true)
	case t.Kind() == reflect.String:
		v.SetString(s.text())
	case t.Kind() == reflect.Interface:
		v.Set(s.value(s.typ(s.IntN(3)), depth))
	case t.Kind() == reflect.Pointer:
		v.Set(s.value(t.Elem(), depth).Addr())
	case t.Kind() == reflect.Map:
		v.Set(reflect.MakeMap(t))
		for range s.IntN(4) {
			v.SetMapIndex(s.value(t.Key(), 1), s.value(t.Elem(), depth))
		}
	case t.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			s.fill(field, depth)
		}
	default:
		if t.Kind() == reflect.Slice {
			n := pick(s, 0, 1, 2, 3, 9)
			v.Set(reflect.MakeSlice(t, n, n))
		}
		for _, element := range v.Seq2() {
			s.fill(element, depth)
		}
	}
}

func writesLikePackageJSON(t *testing.T, record any) []byte {
	t.Helper()
	want, wantErr := json.Marshal(record)
	got, err := newJSONEncoder[any](settings{})([]byte("before"), &record)
	if (err != nil) != (wantErr != nil) || err == nil && string(got) != "before"+string(want) {
		t.Fatalf("a %T is written as\n%s, %v, and by package json as\n%s, %v", record, bytes.TrimPrefix(got, []byte("before")), err, want, wantErr)
	}
	return want
}

// Values of a random type are written as package json writes them, and read back as it reads them.
func FuzzJSONOfAnyType(f *testing.F) {
	for seed := range uint64(500) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		s := shapes{rand.New(rand.NewPCG(seed, 0))}
		typ := s.typ(s.IntN(4))
		check := readsLikePackageJSON(typ)
		for range 4 {
			check(t, writesLikePackageJSON(t, s.value(typ, 5).Addr().Interface()))
		}
	})
}

func FuzzJSONEncoder(f *testing.F) {
	f.Add("a\"\\<é\u2028\xff\ufffd\b\x7f", int64(-5), 0.1)
	for _, x := range []float64{0, math.Copysign(0, -1), 1e-7, 1e-6, 1e21, 1e20, math.NaN(), math.Inf(1)} {
		f.Add("", int64(math.MaxInt64), x)
	}
	f.Fuzz(func(t *testing.T, s string, n int64, x float64) {
		for _, value := range []any{
			s, n, x, float32(x), []byte(s), json.Number(s), json.RawMessage(s), map[string]int64{s: n, "m": 0},
			time.Unix(n, n).In(time.FixedZone("", int(n%100_000))), time.UnixMicro(n >> 10).In(time.FixedZone("", int(n%100_000))),
		} {
			writesLikePackageJSON(t, value)
		}
	})
}

func TestWhatJSONCannotHoldIsAnError(t *testing.T) {
	ring := &chain{}
	ring.Next = ring
	for _, record := range []any{ring, struct{ C chan int }{}, map[float64]int{1: 1}, complex(1, 1)} {
		writesLikePackageJSON(t, record)
	}
}
