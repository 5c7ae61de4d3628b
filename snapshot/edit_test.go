package snapshot

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/state/entries"
)

// edited returns the savepoint that an edit makes, after checking it and the preview.
func edited(t *testing.T, r *Reader, change func(*Draft) error) (*Reader, *weirpb.EditReport, error) {
	t.Helper()
	d, to := r.NewDraft(), storage.Memory()
	if err := change(d); err != nil {
		return nil, nil, err
	}
	edit, err := d.Finish(t.Context())
	if err != nil {
		return nil, nil, err
	}
	transfer := storage.Memory()
	edit = must(r.LoadEdit(t.Context(), transfer, must(edit.Store(t.Context(), transfer))))
	preview, report := must(r.Preview(t.Context(), edit)), must(r.WriteSavepoint(t.Context(), edit, to))
	if !proto.Equal(preview, report) {
		t.Errorf("the preview said %v, and the edit %v", preview, report)
	}
	_, manifest, err := checkpoint.Find(t.Context(), to, "")
	after := open(t, to, must(manifest, err))
	must(after.Check(t.Context()))
	return after, report, nil
}

func importing(t *testing.T, text string, options ImportOptions) func(*Draft) error {
	return func(d *Draft) error { return d.Import(t.Context(), strings.NewReader(text), options) }
}

func dumpOf(t *testing.T, r *Reader) string {
	var text strings.Builder
	must(0, r.Dump(t.Context(), "", &text))
	return text.String()
}

func TestADumpImportsAsItWasForEveryKindOfState(t *testing.T) {
	wide := func(parallelism int, full bool) *Reader {
		f := shop(t, parallelism, map[bool][][]entries.Entry{true: shopChain()}[full])
		users := f.manifest.Plan.Operators[1]
		users.States = append(users.States, &weirpb.State{Name: "poll", Kind: weirpb.State_WALL_TIMER}, &weirpb.State{Name: "blob", Kind: weirpb.State_RAW},
			&weirpb.State{Name: "seen", Kind: weirpb.State_UNION_LIST, ValueSchema: schema[string]()})
		first, last := f.parts[0].Operators, f.parts[parallelism-1].Operators
		if !full {
			first[0].States, first[1].States = nil, nil
			return f.open()
		}
		type items = []*weirpb.OperatorState_Item
		first[0].States[0].Items = append(first[0].States[0].Items, &weirpb.OperatorState_Item{Key: []byte("<\xff>"), Value: value(1)})
		last[1].States = []*weirpb.OperatorState{
			{Name: "blob", Items: items{{}}}, {Name: "seen", Items: items{{Value: value("\xfe")}, {Value: value("b")}}},
			{Name: "buffer", Items: items{{Key: []byte("group"), Index: 9, ShownKey: "ann", Latest: new(5 * second), Value: value("call")}}},
		}
		return f.open()
	}
	original := wide(2, true)
	timers := fmt.Sprintf(`{"state":"users/poll","key":"far","value":%q}`+"\n"+`{"state":"users/poll","key":"past","value":%q}`,
		formatMicros(math.MaxInt64), formatMicros(math.MinInt64))
	original, _, err := edited(t, original, importing(t, timers, ImportOptions{}))
	dump := dumpOf(t, must(original, err))
	if !strings.Contains(dump, formatMicros(math.MinInt64)) || !strings.Contains(dump, `"lane":{"name":"group","index":9,"key":"ann"}`) {
		t.Fatalf("the dump lacks a timer or a lane:\n%s", dump)
	}
	for _, parallelism := range []int{1, 2, 5} {
		after, _, err := edited(t, wide(parallelism, false), importing(t, dump, ImportOptions{}))
		wantLines(t, Diff(t.Context(), original, must(after, err), ""))
		// The fixture has an entry with no expiry in a state with a TTL, which no job would write.
		got := strings.Split(dumpOf(t, after), "\n")
		for _, line := range strings.Split(dump, "\n") {
			if !slices.Contains(got, line) && parallelism > 1 && !strings.Contains(line, "Bob") {
				t.Errorf("at parallelism %d, the import lost %s", parallelism, line)
			}
		}
	}
	if _, report, err := edited(t, original, importing(t, dump, ImportOptions{Replace: true})); err != nil || len(report.Tallies) > 0 {
		t.Errorf("importing a snapshot's own dump gave %v, %v", report, err)
	}
}

func TestEachEditChangesOnlyWhatItNames(t *testing.T) {
	ctx := t.Context()
	set := func(target Target, value string) func(*Draft) error {
		return func(d *Draft) error { return d.Set(ctx, target, value) }
	}
	remove := func(target Target) func(*Draft) error { return func(d *Draft) error { return d.Delete(ctx, target) } }
	for name, c := range map[string]struct {
		change func(*Draft) error
		want   []string
	}{
		"a value":       {set(Target{State: "users/cart", Key: "bob"}, `{"Cents":1,"Owner":"B"}`), []string{`changed users/cart "bob" {"Owner":"B","Cents":1}`}},
		"a list":        {set(Target{State: "users/log", Key: "ann"}, `["x"]`), []string{`changed users/log "ann" "x"`, `removed users/log "ann" `}},
		"a map":         {set(Target{State: "users/stock", Key: "cy", MapKey: new("3")}, `4`), []string{`added users/stock "cy" 4`}},
		"a timer":       {set(Target{State: "users/remind", Key: "bob"}, `2030-01-01T01:00:00+01:00`), []string{`changed users/remind "bob" "2030-01-01T00:00:00Z"`}},
		"a split":       {set(Target{State: "orders", Key: "a.txt", Index: new(1)}, `9`), []string{`changed orders/splits "a.txt" 9`}},
		"a row":         {remove(Target{State: "users/rules", Key: "7"}), []string{`removed users/rules 7 `}},
		"a map's entry": {remove(Target{State: "users/stock", Key: "ann", MapKey: new("7")}), []string{`removed users/stock "ann" `}},
		"an erasure": {func(d *Draft) error { return d.Erase(ctx, Target{Key: "bob"}) },
			[]string{`removed users/cart "bob" `, `removed users/log "bob" `, `removed users/remind "bob" `}},
		"a replacement": {importing(t, `{"key":"cy","value":"x"}`, ImportOptions{State: "users/log", Replace: true}),
			[]string{`added users/log "cy" "x"`, `removed users/log "ann" `, `removed users/log "ann" `, `removed users/log "bob" `}},
		"CSV from a spreadsheet": {importing(t, "\uFEFFCarts\r\n\r\nUser;Owner;Cents\r\ncy;\"C;y\";1.200,00\r\n", ImportOptions{State: "users/cart", KeyColumn: "user"}),
			[]string{`added users/cart "cy" {"Owner":"C;y","Cents":1200}`}},
		"CSV of a list": {importing(t, "key,value\ncy,b\ncy,a", ImportOptions{State: "users/log"}), []string{`added users/log "cy" "b"`, `added users/log "cy" "a"`}},
	} {
		t.Run(name, func(t *testing.T) {
			before := shop(t, 3, shopChain()).open()
			after, report, err := edited(t, before, c.change)
			var got []string
			for change, err := range Diff(ctx, before, must(after, err), "") {
				got = append(got, fmt.Sprintf("%s %s %s %s", must(change, err).Change, change.State, change.Key, change.After))
			}
			counted := 0
			for _, tally := range report.Tallies {
				counted += int(tally.Added + tally.Changed + tally.Removed)
			}
			if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(c.want))) || counted != len(got) {
				t.Errorf("got %q and the report %v, want %q", got, report, c.want)
			}
		})
	}
}

func TestABadLineIsNamed(t *testing.T) {
	const good = `{"state":"users/log","key":"a","index":0,"value":"x"}` + "\n\n"
	for text, want := range map[string]string{
		good + `{"state":"users/cart","key":"a","value":{"Owner":"","Cents":3000000000}}`:    "Cents must be int32",
		good + `{"state":"users/cart","key":7,"value":{"Owner":"","Cents":3}}`:               "the key must be a string",
		good + `{"state":"users/cart","key":"a"`:                                             "not JSON",
		good + `{"state":"users/carts","key":"a","value":1}`:                                 "no state is named",
		good + `{"state":"users/stock","key":"a","value":1}`:                                 `need a "map_key"`,
		good + `{"state":"users/log","key":"b","value":"","expires":"2030-01-01T00:00:00Z"}`: `no "expires"`,
		good + `{"state":"users/log","key":"a","index":2,"value":"x"}`:                       "where 1 is due",
		good + `{"state":"users/remind","key":"a","value":"soon"}`:                           "must be a time",
		good + good:                                "same entry as line 1",
		"key,map_key,value\na,1,2\na,x,2":          `"x"`,
		"key,map_key,value\na,1,2\n,1,2":           "is empty",
		"key,map_key,value\na,1,2\na,1,3\nb,1,1\n": "same entry as line 2",
	} {
		options := ImportOptions{}
		if text[0] != '{' {
			options.State = "users/stock"
		}
		_, _, err := edited(t, shop(t, 2, shopChain()).open(), importing(t, text, options))
		wantError(t, err, "line 3: ", want)
	}
}

func TestTheSlipsOfAnExportAreRefused(t *testing.T) {
	for text, want := range map[string]string{"": "no entries", "key,value\n": "no entries", "key,value\na,1\nTotal,1\n\n": "line 3: the last row"} {
		_, _, err := edited(t, shop(t, 1, shopChain()).open(), importing(t, text, ImportOptions{State: "users/log", Replace: true}))
		wantError(t, err, want)
	}
}

func TestAnErasureReportsUnfinishedWork(t *testing.T) {
	f := shop(t, 1, shopChain())
	f.parts[0].Operators[1].InFlight = []*weirpb.InFlight{{Records: [][]byte{{1}}}}
	_, report, err := edited(t, f.open(), func(d *Draft) error { return d.Erase(t.Context(), Target{Key: "ann"}) })
	if got := fmt.Sprint(must(report, err).WaitingRecords, report.UncommittedOutput); got != "[users] [out]" {
		t.Errorf("got %s", got)
	}
}

func TestAnErasureRemovesTheKeysRecordsInFlight(t *testing.T) {
	key := func(name string) []byte { return must(codec.KeyFor[string]()).Append(nil, name) }
	all := &weirpb.InFlight{Records: [][]byte{{1}, {2}, {3}}, Times: []int64{10, 20, 30}, Keys: [][]byte{key("ann"), key("bob"), key("ann")}}
	others := &weirpb.InFlight{Records: [][]byte{{2}}, Times: []int64{20}, Keys: [][]byte{key("bob")}}
	for state, want := range map[string]*weirpb.InFlight{"": others, "users": others, "users/log": all} {
		f := shop(t, 1, shopChain())
		f.parts[0].Operators[1].InFlight = []*weirpb.InFlight{all}
		after, report, err := edited(t, f.open(), func(d *Draft) error { return d.Erase(t.Context(), Target{State: state, Key: "ann"}) })
		if got := must(after, err).snap.Parts[0].Operators[1].InFlight; len(got) != 1 || !proto.Equal(got[0], want) {
			t.Errorf("erasing from %q left %v", state, got)
		}
		counted := slices.ContainsFunc(report.Tallies, func(t *weirpb.EditReport_Tally) bool { return t.State == "users/@input1" && t.Removed == 2 })
		if left := want == all; counted == left || len(report.WaitingRecords) > 0 != left {
			t.Errorf("erasing from %q reported %v", state, report)
		}
	}
}

func TestAnEditIsRefusedByAStateOfAnotherType(t *testing.T) {
	d, other := shop(t, 1, nil).open().NewDraft(), shop(t, 1, nil)
	must(0, d.Set(t.Context(), Target{State: "users/log", Key: "a"}, `["x"]`))
	other.manifest.Plan.Operators[1].States[1].ValueSchema = schema[int]()
	to := storage.Memory()
	_, err := other.open().WriteSavepoint(t.Context(), must(d.Finish(t.Context())), to)
	wantError(t, err, "users/log has changed")
	if names := must(checkpoint.Names(t.Context(), to)); len(names) > 0 {
		t.Errorf("the refused edit left %v", names)
	}
}

func TestAnErasureIsRefusedByAStateThatItDidNotKnow(t *testing.T) {
	d, upgraded := shop(t, 1, nil).open().NewDraft(), shop(t, 1, nil)
	must(0, d.Erase(t.Context(), Target{Key: "ann"}))
	users := upgraded.manifest.Plan.Operators[1]
	users.States = append(users.States, &weirpb.State{Name: "visits", Kind: weirpb.State_VALUE, ValueSchema: schema[int]()})
	_, err := upgraded.open().Preview(t.Context(), must(d.Finish(t.Context())))
	wantError(t, err, "users/visits is new")
}

func TestBothBackendsGoOnFromAnEditedCheckpoint(t *testing.T) {
	for backend := range backends {
		rng, m := rand.New(rand.NewPCG(2, 0)), model{}
		j := startJob(t, backend, nil)
		for range 500 {
			j.change(rng, m)
		}
		r := open(t, j.storage, j.checkpoint())
		d := r.NewDraft()
		var list bytes.Buffer
		m[1000] = map[string]string{}
		for i := range 700 { // This is more than any position so far.
			m[1000][fmt.Sprint(i)] = fmt.Sprintf(`{"state":"op/history","key":1000,"index":%d,"value":%d}`, i, -i)
			fmt.Fprintln(&list, m[1000][fmt.Sprint(i)])
		}
		must(0, d.Import(t.Context(), &list, ImportOptions{}))
		for k := -100; k < 100; k += 3 {
			must(0, d.Erase(t.Context(), Target{Key: fmt.Sprint(k)}))
			delete(m, k)
		}
		next, _, err := r.WriteCheckpoint(t.Context(), must(d.Finish(t.Context())), NextCheckpoint{ID: 3, Manifest: "chk-3-1/manifest", Now: time.Now()})
		j = startJob(t, backend, open(t, j.storage, must(next, err).Manifest))
		for range 500 {
			j.change(rng, m)
		}
		wantLines(t, open(t, j.storage, j.checkpoint()).Entries(t.Context(), ""), m.lines(slices.Collect(maps.Keys(m))...)...)
	}
}
