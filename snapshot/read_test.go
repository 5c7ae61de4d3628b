package snapshot

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/state/entries"
)

func TestEntriesAreTheSameAtAnyParallelism(t *testing.T) {
	want := must(lines(shop(t, 1, shopChain()).open().Entries(t.Context(), "")))
	for _, parallelism := range []int{1, 2, 5} {
		r := shop(t, parallelism, shopChain()).open()
		wantLines(t, r.Entries(t.Context(), ""), shopEntries...)
		if got := must(lines(r.Entries(t.Context(), ""))); !slices.Equal(got, want) {
			t.Errorf("at parallelism %d the order is %v", parallelism, got)
		}
		if count := must(r.Check(t.Context())); count != int64(len(shopEntries)) {
			t.Errorf("checked %d entries", count)
		}
	}
}

func TestSelectors(t *testing.T) {
	r := shop(t, 2, shopChain()).open()
	wantLines(t, r.Entries(t.Context(), "orders"), shopEntries[:2]...)
	wantLines(t, r.Entries(t.Context(), "users/log"), shopEntries[5:8]...)
	_, err := lines(r.Entries(t.Context(), "user"))
	wantError(t, err, `"user"`, "users/cart")
	for entry, err := range r.Entries(t.Context(), "users") {
		if must(entry, err).State == "users/log" {
			break
		}
	}
	if err := r.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(r.scratch); err == nil {
		t.Error("the scratch folder is still there")
	}
}

func TestLookup(t *testing.T) {
	r := shop(t, 3, shopChain()).open()
	wantLines(t, r.Lookup(t.Context(), "users", "bob"), shopEntries[4], shopEntries[7], shopEntries[8])
	wantLines(t, r.Lookup(t.Context(), "users/stock", "ann"), shopEntries[11:]...)
	wantLines(t, r.Lookup(t.Context(), "users/sketch", "ann"), shopEntries[10])
	wantLines(t, r.Lookup(t.Context(), "users/rules", "7"), shopEntries[9])
	wantLines(t, r.Lookup(t.Context(), "orders", "a.txt"), shopEntries[:2]...)
	wantLines(t, r.Lookup(t.Context(), "users", "stale"))
	wantLines(t, r.Lookup(t.Context(), "users/stock", `"ann"`))
	wantLines(t, r.LookupJSON(t.Context(), "users/stock", `"ann"`), shopEntries[11:]...)
	if _, err := lines(r.LookupJSON(t.Context(), "users", "8")); err == nil {
		t.Error("a number was taken for a missing key of an operator whose keys are strings")
	}
	_, err := lines(r.Lookup(t.Context(), "users/rules", "seven"))
	wantError(t, err, "users/rules", "must be int64")
	_, err = lines(r.Lookup(t.Context(), "users/buffer", "0"))
	wantError(t, err, "no state with keys")
}

func TestLookupReadsOnlyTheOwner(t *testing.T) {
	f := shop(t, 8, shopChain())
	r := f.open()
	wantLines(t, r.Lookup(t.Context(), "users/cart", "bob"), shopEntries[4])
	if copies := must(os.ReadDir(r.copiesDir())); len(copies) != 2 {
		t.Errorf("fetched %d files for a chain of 2", len(copies))
	}
}

func TestSizesAndSummary(t *testing.T) {
	f := shop(t, 2, shopChain())
	r := f.open()
	want := map[string]Size{
		"orders/splits": {2, 13}, "users/cart": {2, 18}, "users/log": {3, 22}, "users/stock": {2, 38},
		"users/remind": {1, 7}, "users/rules": {1, 9}, "users/sketch": {1, 5}, "users/buffer": {1, 5},
	}
	scratch := t.TempDir()
	if got := must(Sizes(t.Context(), f.storage, r.snap, scratch)); !maps.Equal(got, want) || len(must(os.ReadDir(scratch))) > 0 {
		t.Errorf("got %v, or left files behind", got)
	}

	summary := must(r.Summarize(t.Context()))
	var stored int64
	for _, object := range must(f.storage.List(t.Context(), "")) {
		if !strings.HasSuffix(object.Name, "completed") {
			stored += object.Size
		}
	}
	wantCart := StateSummary{"users/cart", "value", "string", "", "struct{Owner string; Cents int32}", "1m0s", "1970-01-01T00:01:10Z", Size{2, 18}}
	if summary.StoredBytes != stored || summary.Commits != 1 || len(summary.States) != len(want) || summary.States[1] != wantCart {
		t.Errorf("got %+v", summary)
	}
}

func TestTop(t *testing.T) {
	r := shop(t, 2, shopChain()).open()
	for _, c := range []struct {
		selector, by string
		n            int
		want         string
	}{
		{"", "bytes", 2, `[{"state":"users/stock","key":"ann","entries":2,"bytes":38},{"state":"users/log","key":"ann","entries":2,"bytes":13}]`},
		{"users/log", "entries", 9, `[{"state":"users/log","key":"ann","entries":2,"bytes":13},{"state":"users/log","key":"bob","entries":1,"bytes":9}]`},
		{"", "value", 1, `[{"state":"users/stock","key":"ann","entries":2,"bytes":38,"value":2.5}]`},
		{"users", "value.Cents", 1, `[{"state":"users/cart","key":"bob","entries":1,"bytes":9,"value":900}]`},
	} {
		if got := must(json.Marshal(must(r.Top(t.Context(), c.selector, c.by, c.n)))); string(got) != c.want {
			t.Errorf("by %s: got %s", c.by, got)
		}
	}
	_, err := r.Top(t.Context(), "", "value.Owner", 1)
	wantError(t, err, "value.Owner")
	_, err = r.Top(t.Context(), "", "weight", 1)
	wantError(t, err, `"weight"`)
	_, err = r.Top(t.Context(), "", "bytes", 0)
	wantError(t, err, "0 keys")
}

func TestDiff(t *testing.T) {
	before := shop(t, 1, shopChain()).open()
	wantLines(t, Diff(t.Context(), before, shop(t, 3, shopChain()).open(), ""))

	type grown struct {
		Cents int64
		Owner string
	}
	f := shop(t, 2, [][]entries.Entry{{
		put("cart", "ann", nil, value(grown{250, "Ann"})),
		put("cart", "bob", nil, value(grown{901, "Bob"})),
		put("cart", "", nil, value(grown{})),
		put("log", "ann", position(70), value("in")),
		put("log", "bob", position(71), value("hello")),
		put("stock", "ann", key("7"), value(2.0)),
		put("nudge", "bob", nil, value(90*second)),
	}})
	states := f.manifest.Plan.Operators[1].States
	states[0].ValueSchema, states[2].MapKeySchema, states[3].Name = schema[grown](), keySchema[string](), "nudge"
	f.parts[0].Operators[0].States[0].Items[0].Value = value(3)
	after := f.open()
	want := []string{
		`{"change":"added","state":"users/nudge","key":"bob","after":"1970-01-01T00:01:30Z"}`,
		`{"change":"changed","state":"orders/splits","key":"a.txt","index":1,"before":0,"after":3}`,
		`{"change":"added","state":"users/cart","key":"","after":{"Cents":0,"Owner":""}}`,
		`{"change":"changed","state":"users/cart","key":"bob","before":{"Owner":"Bob","Cents":900},"after":{"Cents":901,"Owner":"Bob"}}`,
		`{"change":"removed","state":"users/log","key":"ann","index":1,"before":"out"}`,
		`{"change":"removed","state":"users/remind","key":"bob","before":"1970-01-01T00:01:30Z"}`,
		`{"change":"removed","state":"users/stock","key":"ann","map_key":-1,"before":0.5}`,
		`{"change":"removed","state":"users/stock","key":"ann","map_key":7,"before":2}`,
		`{"change":"added","state":"users/stock","key":"ann","map_key":"7","after":2}`,
	}
	wantLines(t, Diff(t.Context(), before, after, ""), want...)
	wantLines(t, Diff(t.Context(), before, after, "users/nudge"), want[0])
	_, err := lines(Diff(t.Context(), before, after, "nobody"))
	wantError(t, err, `"nobody"`)
}

func TestReadingTakesBoundedMemory(t *testing.T) {
	const keys, each = 8000, 4 << 10
	file, filler := make([]entries.Entry, keys), value(strings.Repeat("x", each))
	for i := range file {
		file[i] = put("log", fmt.Sprint(i), position(1), filler)
	}
	f, disk := shop(t, 1, [][]entries.Entry{file}), storage.Dir(t.TempDir())
	manifest := f.seal()
	must(0, Copy(t.Context(), f.storage, manifest, disk))

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	r := open(t, disk, manifest)
	exported := storage.Dir(t.TempDir())
	copied := open(t, exported, must(Export(t.Context(), disk, manifest, exported, t.TempDir())))
	wantLines(t, Diff(t.Context(), r, copied, ""))
	must(r.Top(t.Context(), "users/log", "bytes", 3))
	if got := must(r.Summarize(t.Context())).States[2].Entries; got != keys {
		t.Errorf("counted %d entries", got)
	}
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > keys*each/4 {
		t.Errorf("reading %d bytes five times allocated %d", keys*each, used)
	}
}
