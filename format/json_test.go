package format

import (
	"fmt"
	"net/netip"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/weirstream/weir/format/internal/blocks"
)

type item struct {
	Quantity int `json:"quantity"`
}

type basket struct {
	Items  []item             `json:"items,omitempty"`
	First  *item              `json:"first,omitempty"`
	Prices map[string]float64 `json:"prices,omitempty"`
	Flags  [1]bool            `json:"flags,omitzero"`
	Times  []time.Time        `json:"times,omitempty"`
	Maybe  []*int             `json:"maybe,omitempty"`
	Note   string             `json:"note,omitempty"`
	Count  int                `json:"count,string,omitempty"`
}

func TestNullIsNeverReadAsZeroAtAnyDepth(t *testing.T) {
	reads(t, JSON[basket](), map[string]string{
		`{"items":[{"quantity":1},{"quantity":null}]}`: `error: "items[1].quantity": null would be read as zero`,
		`{"first":{"quantity":null}}`:                  `error: "first.quantity": null would be read as zero`,
		`{"prices":{"tea":null}}`:                      `error: "prices.tea": null would be read as zero`,
		`{"flags":[null]}`:                             `error: "flags[0]": null would be read as zero`,
		`{"times":[null]}`:                             `error: "times[0]": null would be read as zero`,
		`{"count":null}`:                               `error: "count": null would be read as zero`,
		`{"count":"null"}`:                             `error: would be read as zero`,
		` null`:                                        `error: it is null`,

		`{"items":null,"first":null,"prices":null,"note":null,"maybe":[null,1]}`: `{"maybe":[null,1]}`,
	})
}

func TestAMessageThatSharesNoNameIsRefused(t *testing.T) {
	wanted := map[string]string{
		`{"schema":{},"payload":{"note":"a"}}`: `error: It has ["payload" "schema"]`,
		`{"first":{"before":1},"other":1}`:     `error: shares no name`,
		`{"first":{"before":1},"note":"a"}`:    `{"first":{"quantity":0},"note":"a"}`,
		`{"note":"","other":1}`:                `{}`,
		`{}`:                                   `{}`,
	}
	reads(t, JSON[basket](), wanted)
	reads(t, JSON[*basket](), wanted)
}

func TestTheExactNameWins(t *testing.T) {
	type trade struct {
		ID    int    `json:"t"`
		Event string `json:"e,omitempty"`
		Item  *item  `json:"k,omitempty"`
	}
	reads(t, JSON[[]trade](), map[string]string{
		`[{"t":501,"T":1773477000000}]`:       `[{"t":501}]`,
		`[{"T":1773477000000,"t":501}]`:       `[{"t":501}]`,
		`[{"E":1773477000000,"e":"trade"}]`:   `[{"t":0,"e":"trade"}]`,
		`[{"T":null,"t":1},{"t":2,"T":null}]`: `[{"t":1},{"t":2}]`,
		`[{"K":{"quantity":7},"k":{}}]`:       `[{"t":0,"k":{"quantity":0}}]`,
		`[{"T":1,"\u0074":2,"T":3}]`:          `[{"t":2}]`,
		`[{"T":501}]`:                         `[{"t":501}]`,
		`[{"t":1,"t":2}]`:                     `[{"t":2}]`,
		`[{"E":1,"t":2}]`:                     `error: "[0].E": 1 is not a string`,
		`[{"T":1,"t":"a"}]`:                   `error: "[0].t": "a" is not a number`,
		`[{"k":{"QUANTITY":1,"Quantity":2}}]`: `error: only in letter case`,

		`[{"k":{"QUANTITY":1,"Quantity":2,"quantity":3}}]`: `[{"t":0,"k":{"quantity":3}}]`,
	})
}

func TestAnIntegerMayBeSpelledAsAFloat(t *testing.T) {
	reads(t, JSON[[]int64](), map[string]string{
		`[1.0,-2.000,1e3,1.5E+3,1200e-2,0e999999999999,-0.0]`: `[1,-2,1000,1500,12,0,0]`,
		`[9007199254740993.0,-9223372036854775808.000]`:       `[9007199254740993,-9223372036854775808]`,
		`[1.5]`:                       `error: 1.5 is not a whole number`,
		`[1.00000000000000000000001]`: `error: not a whole number`,
		`[1e-999999999999]`:           `error: not a whole number`,
		`[9223372036854775808]`:       `error: does not fit in int64`,
		`[1e999999999999]`:            `error: does not fit in int64`,
		`["1"]`:                       `error: is not a number`,
	})
	reads(t, JSON[uint16](), map[string]string{`65535.0`: `65535`, `65536`: `error: does not fit`, `-1`: `error: does not fit`})
	reads(t, JSON[uint64](), map[string]string{`18446744073709551615`: `18446744073709551615`, `18446744073709551616`: `error: does not fit`})
}

func TestJSONNeverChangesAValueSilently(t *testing.T) {
	reads(t, JSON[basket](), map[string]string{
		`{"flags":[true,true]}`:             `error: more elements`,
		`{"note":"\ud83d"}`:                 `error: half of a surrogate pair`,
		`{"note":"\ud83d\ude00"}`:           `{"note":"😀"}`,
		`{"note":"a","\ud83d":"\ud83d"}`:    `{"note":"a"}`,
		"{\"note\":\"a\",\"x\":\"\xe9\"}":   `error: not UTF-8`,
		"\uFEFF {\"note\" : \"a\" } \r\n":   `{"note":"a"}`,
		`{"note":"a"}{}`:                    `error: not JSON`,
		`{"items":[{"quantity":null}],"x":`: `error: not JSON`,
		``:                                  `error: not JSON`,
	})
	reads(t, JSON[[]netip.Addr](), map[string]string{`["::1"]`: `["::1"]`, `["x"]`: `error: "[0]": "x" is no netip.Addr`})
}

func TestNestingHasALimit(t *testing.T) {
	type tree struct{ Kids []tree }
	nested := func(depth int) string { return strings.Repeat(`{"Kids":[`, depth/2) + strings.Repeat(`]}`, depth/2) }
	wanted := map[string]string{nested(maxDepth): nested(maxDepth), nested(maxDepth + 2): "error: exceeded max depth"}
	reads(t, JSON[tree](), wanted)
	reads(t, JSON[any](), wanted)
	reads(t, JSON[basket](), map[string]string{`{"x":` + strings.Repeat("[", 10*maxDepth): "error: exceeded max depth"})
}

func TestManyNamesCostBoundedMemory(t *testing.T) {
	d := newJSONDecoder(reflect.TypeFor[item](), settingsOf(nil))
	for i := range 3 * maxLearnedNames {
		var got item
		must(t, d.decode(fmt.Appendf(nil, `{"name %d":1,"QUANTITY":%d}`, i, i), unsafe.Pointer(&got)))
		if got.Quantity != i {
			t.Fatalf("message %d gave %v", i, got)
		}
	}
	if n := len(d.root.object.names); n > maxLearnedNames+1 {
		t.Errorf("the decoder has learned %d names", n)
	}
}

func liveBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestAKeptValueDoesNotKeepItsMessageAlive(t *testing.T) {
	type record struct {
		ID, Body string
		Numbers  []int
	}
	decode := decoderOf(t, JSON[record]())
	large := `{"ID":"a","Body":"` + strings.Repeat("x", 20_000) + `","Numbers":[` + strings.Repeat("1,", 2000) + `1]}`
	before := liveBytes()
	var kept []record
	for range 500 {
		first, err := decode(large)
		must(t, err)
		second, err := decode(`{"Numbers":[1]}`)
		must(t, err)
		kept = append(kept, record{ID: first.ID, Numbers: second.Numbers})
	}
	if each := (liveBytes() - before) / len(kept); each > 1000 {
		t.Errorf("each short string and slice keeps %d bytes alive", each)
	}
	runtime.KeepAlive(kept)
}

func TestStringsThatShareABlockNeverChange(t *testing.T) {
	var made blocks.Strings
	var got, want []string
	for i := range 600 {
		text := []byte(strings.Repeat(string(rune('a'+i%26)), i*i%9001))
		got, want = append(got, made.Copy(text)), append(want, string(text))
		clear(text)
	}
	if !slices.Equal(got, want) {
		t.Error("a string has changed")
	}
}

func TestMistakesAreFoundAtSetUp(t *testing.T) {
	type shy struct{ _ int }
	for phrase, f := range map[string]Format[shy]{
		"no exported field": JSON[shy](), "unit of epoch numbers": JSON[shy](EpochUnit(time.Hour)), "zone is nil": JSON[shy](TimeZone(nil)),
	} {
		_, decodeErr := f.NewDecoder()
		_, encodeErr := f.NewEncoder()
		if !strings.Contains(fmt.Sprint(decodeErr), phrase) || !strings.Contains(fmt.Sprint(encodeErr), phrase) {
			t.Errorf("got %v and %v, and want %q", decodeErr, encodeErr, phrase)
		}
	}
}
