package snapshot

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/internal/plan"
)

func changed(change func(users *weirpb.Operator)) *weirpb.Plan {
	next := shopPlan()
	change(next.Operators[1])
	return next
}

func TestCompare(t *testing.T) {
	type grown struct {
		Total int64 `weir:"was=Cents"`
		Items []string
	}
	type priced struct{ Owner, Cents string }
	toPriced := func(o *weirpb.Operator) { o.States[0].ValueSchema = schema[priced]() }
	for name, c := range map[string]struct {
		change       func(users *weirpb.Operator)
		drop, fields []string
		want         []string // the start of each row that is not plainly kept
	}{
		"nothing":          {change: func(o *weirpb.Operator) { o.Site, o.Task = "moved.go:1", 9 }},
		"states reordered": {change: func(o *weirpb.Operator) { slices.Reverse(o.States) }},
		"map key widened":  {change: func(o *weirpb.Operator) { o.States[2].MapKeySchema = keySchema[int64]() }},
		"fields": {change: func(o *weirpb.Operator) { o.States[0].ValueSchema = schema[grown]() }, fields: []string{"users/cart/Owner"}, want: []string{
			"users/cart migrated: field Cents renamed to Total, field Total widened from int32 to int64, field Items added, field Owner removed"}},
		"field removed": {change: func(o *weirpb.Operator) { o.States[0].ValueSchema = schema[grown]() }, want: []string{
			"users/cart refused: the new type lacks the stored field Owner; tag a renamed field with its old name, as in `weir:\"was=Owner\"`, " +
				"or pass --drop-field users/cart/Owner to lose the data"}},
		"one of two fields named": {change: func(o *weirpb.Operator) { o.States[0].ValueSchema = schema[struct{ Name string }]() }, fields: []string{"users/cart/Owner"},
			want: []string{"users/cart refused: the new type lacks the stored field Cents;"}},
		"field removed, state dropped": {change: func(o *weirpb.Operator) { o.States[0].ValueSchema = schema[grown]() }, drop: []string{"users/cart"}, want: []string{"users/cart dropped"}},
		"a field that is not lost": {change: func(*weirpb.Operator) {}, fields: []string{"users/cart/Owner"}, want: []string{
			"users/cart refused: --drop-field users/cart/Owner matches nothing; the new version loses no stored field"}},
		"a field without its state": {change: func(o *weirpb.Operator) { o.States[0].ValueSchema = schema[grown]() }, fields: []string{"Owner"}, want: []string{
			"users/cart refused: the new type lacks", "Owner/ refused: --drop-field Owner matches nothing; the new version loses users/cart/Owner"}},
		"function whose old type lacks a field": {change: func(o *weirpb.Operator) {
			toPriced(o)
			o.States[0].MigratesFrom = []string{schema[struct{ Cents int32 }]()}
		}, want: []string{"users/cart refused: the new type lacks the stored field Owner;"}},
		"TTL": {change: func(o *weirpb.Operator) { o.States[0].TtlMicros, o.States[1].TtlMicros = 0, second }, want: []string{
			"users/cart kept: TTL was 1m0s and is now none", "users/log kept: TTL was none and is now 1s"}},
		"field type": {change: toPriced, want: []string{
			"users/cart refused: field Cents was int32 and is now string; change it back, or add a migration function, or pass --drop-state users/cart"}},
		"field type, dropped": {change: toPriced, drop: []string{"users/cart"}, want: []string{"users/cart dropped: starts again empty"}},
		"function": {change: func(o *weirpb.Operator) {
			toPriced(o)
			o.States[0].MigratesFrom = []string{schema[bool](), schema[cart]()}
		}, want: []string{"users/cart migrated: by the function from struct{Owner string; Cents int32}"}},
		"function that has done its work": {change: func(o *weirpb.Operator) { o.States[0].MigratesFrom = []string{schema[priced]()} }},
		"function for another type": {change: func(o *weirpb.Operator) {
			toPriced(o)
			o.States[0].MigratesFrom = []string{schema[bool]()}
		}, want: []string{"users/cart refused: field Cents was int32"}},
		"kind": {change: func(o *weirpb.Operator) { o.States[3].Kind = weirpb.State_WALL_TIMER }, want: []string{
			"users/remind refused: its kind was event-timer and is now wall-timer"}},
		"settings": {change: func(o *weirpb.Operator) { o.States[2].Settings = "hourly windows" }, want: []string{
			`users/stock refused: it was kept for "" and is now for "hourly windows"`}},
		"map key": {change: func(o *weirpb.Operator) { o.States[2].MapKeySchema = keySchema[uint]() }, want: []string{
			"users/stock refused: the key of its rows was int64 and is now uint64"}},
		"key": {change: func(o *weirpb.Operator) { o.KeySchema = keySchema[int]() }, drop: []string{"users/log", "users/stock"}, want: []string{
			"users/cart refused: the operator's key was string and is now int64", "users/log dropped", "users/stock dropped",
			"users/remind refused: the operator's key", "users/sketch refused: the operator's key"}},
		"state renamed": {change: func(o *weirpb.Operator) { o.States[1].Name = "history" }, want: []string{
			"users/log refused: the operator no longer declares", "users/history new"}},
		"state removed and dropped": {change: func(o *weirpb.Operator) { o.States = o.States[1:] }, drop: []string{"users/cart"}, want: []string{"users/cart dropped"}},
		"a drop that matches nothing": {change: func(*weirpb.Operator) {}, drop: []string{"users/carts", "users"}, want: []string{
			"users/carts refused: --drop-state users/carts matches nothing; the snapshot holds orders/splits, users/cart,", "users/ refused"}},
	} {
		t.Run(name, func(t *testing.T) {
			comparison := plan.Compare(plan.Compile(shopPlan()), plan.Compile(changed(c.change)), plan.Drops{States: c.drop, Fields: c.fields})
			var got []string
			for _, row := range comparison.Rows {
				if row.Fate != plan.Kept || row.Detail != "" {
					got = append(got, fmt.Sprintf("%s %s: %s", row.Name(), row.Fate, row.Detail))
				}
			}
			if !slices.EqualFunc(got, c.want, strings.HasPrefix) || len(comparison.Rows) < 8 {
				t.Errorf("got %d rows, among them\n%s", len(comparison.Rows), strings.Join(got, "\n"))
			}
			if err := comparison.Err(); (err != nil) != strings.Contains(strings.Join(c.want, ""), " refused") {
				t.Errorf("the error is %v", err)
			}
		})
	}
}

func TestRefusalNamesOperatorStateAndField(t *testing.T) {
	next := changed(func(o *weirpb.Operator) { o.States[0].ValueSchema = schema[struct{ Cents int8 }]() })
	next.Operators[0].Id = "purchases"
	wantError(t, plan.Compare(plan.Compile(shopPlan()), plan.Compile(next), plan.Drops{}).Err(),
		`operator "users", state "cart": field Cents`, `operator "orders", state "splits": the job has no operator with this id`)
}

func TestCommitsAndRecordsInFlightNeedATaker(t *testing.T) {
	f := shop(t, 2, nil)
	f.parts[1].Operators[1].InFlight = []*weirpb.InFlight{{Records: [][]byte{value("order")}}}
	snap := must(checkpoint.ReadSnapshot(t.Context(), f.storage, f.seal()))
	refusal := func(next *weirpb.Plan, committed bool) error {
		return plan.Comparison{Rows: plan.ComparePending(snap.Stored, plan.Compile(next), plan.Drops{}, committed)}.Err()
	}
	if err := refusal(shopPlan(), false); err != nil {
		t.Errorf("the same plan is refused: %v", err)
	}

	next := shopPlan()
	next.Operators[2].Kind = "Process"
	wantError(t, refusal(next, false), `operator "out"`, "committed")
	next.Operators = next.Operators[:2]
	wantError(t, refusal(next, false), `operator "out"`, "committed")
	if err := refusal(next, true); err != nil {
		t.Errorf("finished commits need a sink: %v", err)
	}
	next.Edges[0].Input = 1
	wantError(t, refusal(next, true), `operator "users"`, "input 1")
	next.Operators = next.Operators[:1]
	wantError(t, refusal(next, true), `operator "users"`, "no operator with this id")
}

// The stored plan gives no schemas for this work, as in a checkpoint of the first release.
func TestUnfinishedWorkKeepsItsFields(t *testing.T) {
	type stagedCommit struct {
		First  struct{ Run string }
		Schema string
	}
	f := shop(t, 2, nil)
	users, out := f.parts[1].Operators[1], f.parts[0].Operators[2]
	users.InFlight = []*weirpb.InFlight{{Schema: schema[cart](), Records: [][]byte{value(cart{})}}}
	users.Commits = []*weirpb.Commit{{Schema: schema[[]cart](), Data: value([]cart{})}}
	out.Commits[0].Schema, out.Commits[0].Data = schema[stagedCommit](), value(stagedCommit{Schema: schema[*cart]()})
	snap := must(checkpoint.ReadSnapshot(t.Context(), f.storage, f.seal()))

	type renamed struct {
		Owner string
		Total int32
	}
	next := shopPlan()
	next.DescribesRecords = true
	describe := func(record, commit, staged string) {
		next.Operators[1].InputSchemas, next.Operators[1].CommitSchema = []string{record}, commit
		next.Operators[2].CommitSchema, next.Operators[2].StagedSchema = schema[stagedCommit](), staged
	}
	describe(schema[cart](), schema[[]cart](), schema[*cart]())
	if rows := plan.ComparePending(snap.Stored, plan.Compile(next), plan.Drops{}, false); len(rows) > 0 {
		t.Errorf("the same types give %+v", rows)
	}

	describe(schema[renamed](), schema[[]renamed](), schema[*renamed]())
	fields := []string{"users/@input1/Cents", "users/@commits/Cents", "out/@staged/Cents"}
	for i, field := range fields {
		wantError(t, plan.CompareAll(snap.Stored, plan.Compile(next), plan.Drops{Fields: fields[:i]}, false).Err(), "pass --drop-field "+field+" to")
	}
	if err := plan.CompareAll(snap.Stored, plan.Compile(next), plan.Drops{Fields: fields}, false).Err(); err != nil {
		t.Error(err)
	}
	if err := plan.CompareAll(snap.Stored, plan.Compile(next), plan.Drops{Fields: fields[:2]}, true).Err(); err != nil {
		t.Errorf("finished commits count: %v", err)
	}

	describe(schema[string](), "", "")
	wantError(t, plan.CompareAll(snap.Stored, plan.Compile(next), plan.Drops{Fields: fields}, false).Err(), "is now string", "no sink with this id", "another kind")
}

func TestBackendOfASnapshot(t *testing.T) {
	f := shop(t, 2, nil)
	backend := func() weirpb.Backend {
		return BackendOf(must(checkpoint.ReadSnapshot(t.Context(), f.storage, f.seal())))
	}
	if got := backend(); got != weirpb.Backend_BACKEND_UNSPECIFIED {
		t.Errorf("entry files alone give %v", got)
	}
	f.manifest.Backend = weirpb.Backend_PEBBLE
	if got := backend(); got != weirpb.Backend_PEBBLE {
		t.Errorf("a savepoint of a Pebble job gives %v", got)
	}
	f.manifest.Backend, f.parts[1].Operators[1].Keyed.Format = 0, weirpb.KeyedSnapshot_PEBBLE
	if got := backend(); got != weirpb.Backend_PEBBLE {
		t.Errorf("a Pebble checkpoint of the first release gives %v", got)
	}
}
