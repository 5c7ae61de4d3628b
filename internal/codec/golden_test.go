package codec

import (
	"encoding/hex"
	"math"
	"math/big"
	"net/netip"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
)

// Snapshots hold these bytes and schemas. If a test here fails, the code is wrong.

func golden[T any](t *testing.T, v T, bytes, text string) {
	t.Helper()
	data := must(hex.DecodeString(strings.ReplaceAll(bytes, " ", "")))
	if got := encoded(v); string(got) != string(data) || string(encoded(decoded[T](t, data))) != string(data) {
		t.Errorf("%v is %x, want %s", v, got, bytes)
	}
	if got := must(schemaOf[T]().AppendJSON(nil, data)); string(got) != text {
		t.Errorf("%v shows as %s, want %s", v, got, text)
	}
}

func TestValueBytesNeverChange(t *testing.T) {
	golden(t, true, "01", `true`)
	golden(t, int8(-65), "8101", `-65`)
	golden(t, uint8(200), "c8", `200`)
	golden(t, uint64(math.MaxUint64), "ffffffffffffffffff01", `18446744073709551615`)
	golden(t, float32(0.1), "cdcccc3d", `0.1`)
	golden(t, math.Inf(-1), "000000000000f0ff", `"-Inf"`)
	golden(t, complex64(1-2i), "0000803f 000000c0", `[1,-2]`)
	golden(t, "é\"", "03 c3a922", `"é\""`)
	golden(t, "<&\n\xff", "04 3c260aff", `"<&\n\udcff"`)
	golden(t, [][]byte{nil, {}, {1, 2}}, "04 00 01 030102", `[null,"","AQI="]`)
	golden(t, [2]*int{nil, new(1)}, "00 0102", `[null,1]`)
	golden(t, struct{}{}, "00", `{}`)
	golden(t, map[string]int{"b": 1, "aa": 2}, "03 016202 02616104", `{"b":1,"aa":2}`)
	golden(t, map[int]bool{-1: true}, "02 0101", `{"-1":true}`)
	golden(t, map[bool]int{true: 1}, "02 0102", `[[true,1]]`)
	golden(t, link{&link{}}, "01 00", `{"Next":{"Next":null}}`)
	golden(t, code{[]byte("a")}, "02 61", `"YQ=="`)
	golden(t, *big.NewInt(-256), "04 030100", `"-256"`)
	golden(t, netip.MustParseAddr("10.0.0.1"), "05 0a000001", `"10.0.0.1"`)
	golden(t, &durationpb.Duration{Seconds: 3}, "01 02 0803", `"CAM="`)

	epoch := time.Unix(0, 5)
	golden(t, time.Time{}, "00 00 00", `"0001-01-01T00:00:00Z"`)
	golden(t, epoch.UTC(), "80dc8ff9ce03 05 00", `"1970-01-01T00:00:00.000000005Z"`)
	golden(t, epoch.In(time.FixedZone("X", 3600)), "80dc8ff9ce03 05 02 a038 0158", `"1970-01-01T01:00:00.000000005+01:00"`)
	golden(t, epoch.In(must(time.LoadLocation("Asia/Tokyo"))), "80dc8ff9ce03 05 03 a0fa03 0a417369612f546f6b796f", `"1970-01-01T09:00:00.000000005+09:00"`)
	if got := decoded[time.Time](t, []byte{0, 0, zoneLocal, 2}).Format("15:04:05"); got != "00:00:01" || zoneLocal != 1 {
		t.Errorf("another machine's local time came back as %s", got)
	}
}

func goldenKey[K comparable](t *testing.T, k K, bytes string, group uint16) {
	t.Helper()
	c := must(KeyFor[K]())
	if got := hex.EncodeToString(c.Append(nil, k)); got != strings.ReplaceAll(bytes, " ", "") || c.Group(k) != group {
		t.Errorf("%#v is %s in group %d, want %s in %d", k, got, c.Group(k), bytes, group)
	}
}

func TestKeyBytesAndGroupsNeverChange(t *testing.T) {
	goldenKey(t, true, "01", 20203)
	goldenKey(t, int8(-1), "7fffffffffffffff", 24253)
	goldenKey(t, 42, "800000000000002a", 16539)
	goldenKey(t, uint16(42), "000000000000002a", 30242)
	goldenKey(t, "a\x00", "6100", 32219)
	goldenKey(t, account{"a\x00", true, 1, [2]byte{7, 0}, [2]string{"", "b"}}, "6100ff0001 01 8000000000000001 0700 0001 620001", 26239)
}

func TestSchemasNeverChange(t *testing.T) {
	type node struct {
		Weights map[string][2]float32 `weir:"was=W"`
		cache   func()                `weir:"-"`
		Sum     big.Int
		Wait    *durationpb.Duration
		Kids    []node
	}
	const want = `{"version":1,"type":{"kind":"struct","fields":[` +
		`{"name":"Weights","was":"W","type":{"kind":"map","key":{"kind":"string"},"elem":{"kind":"array","len":2,"elem":{"kind":"float32"}}}},` +
		`{"name":"Sum","type":{"kind":"binary","name":"big.Int"}},` +
		`{"name":"Wait","type":{"kind":"pointer","elem":{"kind":"proto","name":"google.protobuf.Duration"}}},` +
		`{"name":"Kids","type":{"kind":"slice","elem":{"kind":"cycle","up":2}}}]}}`
	if got := schemaOf[node]().String(); got != want {
		t.Errorf("got %s", got)
	}
	golden(t, node{cache: func() {}}, "00 00 00 00", `{"Weights":null,"Sum":"0","Wait":null,"Kids":null}`)
}
