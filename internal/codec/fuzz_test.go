package codec

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math/big"
	"net/netip"
	"net/url"
	"runtime"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/structpb"
)

type everything struct {
	Flag    bool
	Small   int16
	Float   float32
	Words   []string
	Bytes   []byte
	Grid    [2][]uint32
	Tree    *tree
	At      time.Time
	Int     *big.Int
	Rat     *big.Rat
	Real    *big.Float
	Prefix  netip.Prefix
	Link    *url.URL
	Code    code
	Message *structpb.Value
	Nothing []struct{}
}

func sample() []byte {
	return encoded(everything{
		true, -3, 1.5, []string{"a"}, []byte{1}, [2][]uint32{{1}, {}}, &tree{"t", []tree{{}}, map[string]*tree{"a": {}, "b": nil}},
		time.Unix(1e9, 1).In(must(time.LoadLocation("Asia/Tokyo"))), big.NewInt(5), big.NewRat(1, 3), big.NewFloat(2.5),
		netip.MustParsePrefix("::/0"), &url.URL{Host: "a"}, code{[]byte("c")}, structpb.NewBoolValue(true), []struct{}{{}},
	})
}

func FuzzDecode(f *testing.F) {
	f.Add(sample())
	f.Add(encoded(everything{}))
	c, schema := must(For[everything]()), schemaOf[everything]()
	identity := must(NewConversion(schema, schema))
	f.Fuzz(func(t *testing.T, data []byte) {
		var v everything
		text, unreadable := schema.AppendJSON(nil, data)
		_, unconverted := identity.Append(nil, data)
		if unreadable == nil && !json.Valid(text) {
			t.Fatalf("not JSON: %s", text)
		}
		if c.Decode(data, &v) == nil && (unreadable != nil || unconverted != nil) {
			t.Fatalf("the value decodes, yet: %v, %v", unreadable, unconverted)
		}
	})
}

func FuzzDecodeBatch(f *testing.F) {
	f.Add([]byte("\x01a\x00\x02bc"), uint8(3))
	fast, plain := must(For[string]()), must(For[[1]string]())
	f.Fuzz(func(t *testing.T, data []byte, n uint8) {
		got, want := make([]string, n), make([][1]string, n)
		err, wantErr := fast.DecodeBatch(data, got), plain.DecodeBatch(data, want)
		if (err == nil) != (wantErr == nil) {
			t.Fatalf("the short cut says %v, and the long way %v", err, wantErr)
		}
		for i := range got {
			if err == nil && got[i] != want[i][0] {
				t.Fatalf("string %d is %q, want %q", i, got[i], want[i][0])
			}
		}
	})
}

func FuzzDecodeKey(f *testing.F) {
	c, schema := must(KeyFor[account]()), keySchemaOf[account]()
	f.Add(c.Append(nil, account{Tenant: "a\x00b", Number: -1}))
	f.Add(must(schema.AppendKeyJSON(nil, c.Append(nil, account{}))))
	f.Fuzz(func(t *testing.T, data []byte) {
		k, err := c.Decode(data)
		if _, unreadable := schema.AppendKeyJSON(nil, data); (err == nil) != (unreadable == nil) {
			t.Fatalf("Decode says %v, and AppendKeyJSON %v", err, unreadable)
		}
		if err == nil && !bytes.Equal(c.Append(nil, k), data) {
			t.Fatalf("%#v has two encodings", k)
		}
		if parsed, err := schema.ParseKey(string(data)); err == nil {
			must(c.Decode(parsed))
		}
	})
}

func FuzzSchema(f *testing.F) {
	f.Add(schemaOf[everything]().String(), sample())
	f.Add(schemaOf[nested]().String(), encoded(nested{{}, nil}))
	f.Add(schemaOf[struct{ Name string }]().String(), encoded("a"))
	f.Add(keySchemaOf[account]().String(), must(KeyFor[account]()).Append(nil, account{}))
	target := schemaOf[tree]()
	f.Fuzz(func(t *testing.T, text string, data []byte) {
		s, err := ParseSchema(text)
		if err != nil {
			return
		}
		if again := must(ParseSchema(s.String())); again.Describe() != s.Describe() || !must(NewConversion(s, again)).Identical() {
			t.Fatalf("%s changes when stored", text)
		}
		for _, show := range []func(dst, src []byte) ([]byte, error){s.AppendJSON, s.AppendKeyJSON} {
			if out, err := show(nil, data); err == nil && !json.Valid(out) {
				t.Fatalf("not JSON: %s", out)
			}
		}
		if c, err := NewConversion(s, target); err == nil {
			if out, err := c.Append(nil, data); err == nil {
				decoded[tree](t, out)
			}
		}
	})
}

// refused checks that all three readers of a T refuse data, in memory that follows its real size.
func refused[T any](t *testing.T, data []byte, why string) {
	t.Helper()
	c, schema := must(For[T]()), schemaOf[T]()
	identity := must(NewConversion(schema, schema))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	wantError(t, c.Decode(data, new(T)), why)
	_, err := schema.AppendJSON(nil, data)
	wantError(t, err, why)
	_, err = identity.Append(nil, data)
	wantError(t, err, why)
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > uint64(1<<20+100*len(data)) {
		t.Errorf("refusing %d bytes took %d", len(data), used)
	}
}

func TestHostileValuesAreRefused(t *testing.T) {
	for _, length := range []uint64{1 << 30, 1 << 62, 1<<64 - 1} {
		huge := binary.AppendUvarint(nil, length)
		refused[string](t, huge, "ends too soon")
		refused[[]struct{}](t, huge, "ends too soon")
		refused[map[int]int](t, huge, "ends too soon")
		refused[big.Int](t, huge, "ends too soon")
		refused[*structpb.Value](t, append([]byte{1}, huge...), "ends too soon")
	}
	refused[*[1 << 24]int64](t, []byte{1}, "ends too soon")
	// Each level claims nearly all of the input for its own elements.
	refused[nested](t, bytes.Repeat(binary.AppendUvarint(nil, 90_000), 33_000), "ends too soon")
	refused[link](t, bytes.Repeat([]byte{1}, 1<<20), "levels deep")
	refused[int8](t, encoded(128), "does not fit")
	refused[uint16](t, encoded(uint(1<<16)), "does not fit")
	refused[int](t, bytes.Repeat([]byte{0xff}, 11), "64 bits")
	refused[bool](t, []byte{2}, "at most 1")
	refused[bool](t, []byte{1, 0}, "goes on")
	refused[time.Time](t, append(binary.AppendUvarint([]byte{0}, 1e9), 0), "nanoseconds")
	wantError(t, must(For[map[int]int]()).Decode([]byte{3, 2, 0, 2, 0}, new(map[int]int)), "same key twice")
	wantError(t, must(For[code]()).Decode([]byte{1}, new(code)), "unmarshal codec.code: panic")
}

func TestHostileSchemasAreRefused(t *testing.T) {
	for text, why := range map[string]string{
		`null`:                     "incomplete",
		`{"kind":"decimal"}`:       "unknown kind",
		`{"kind":"slice"}`:         "incomplete",
		`{"kind":"cycle","up":1}`:  "cycle",
		`{"kind":"bool","len":-1}`: "incomplete",
		`{"kind":"array","len":1,"elem":{"kind":"cycle","up":1}}`:                                              "cycle",
		`{"kind":"array","len":9223372036854775807,"elem":{"kind":"time"}}`:                                    "MiB",
		`{"kind":"struct","fields":[{"name":"A","type":{"kind":"bool"}},{"name":"A","type":{"kind":"bool"}}]}`: "incomplete",
		strings.Repeat(`{"kind":"slice","elem":`, 200) + `{"kind":"bool"}` + strings.Repeat("}", 200):          "levels deep",
	} {
		_, err := ParseSchema(`{"version":1,"type":` + text + `}`)
		wantError(t, err, why)
	}
	_, err := ParseSchema(`{"version":2,"type":{"kind":"decimal"}}`)
	wantError(t, err, "version 2", "upgrade Weir")
}
