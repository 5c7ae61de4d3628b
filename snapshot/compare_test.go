package snapshot

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
)

func changed(change func(users *weirpb.Operator)) *weirpb.Plan {
	plan := shopPlan()
	change(plan.Operators[1])
	return plan
}

func TestCompare(t *testing.T) {
	type grown struct {
		Total int64 `weir:"was=Cents"`
		Items []string
	}
	type priced struct{ Owner, Cents string }
	toPriced := func(o *weirpb.Operator) { o.States[0].ValueSchema = schema[priced]() }
	for name, c := range map[string]struct {
		change func(users *weirpb.Operator)
		drop   []string
		want   []string // the start of each row that is not plainly kept
	}{
		"nothing":          {change: func(o *weirpb.Operator) { o.Site, o.Task = "moved.go:1", 9 }},
		"states reordered": {change: func(o *weirpb.Operator) { slices.Reverse(o.States) }},
		"map key widened":  {change: func(o *weirpb.Operator) { o.States[2].MapKeySchema = keySchema[int64]() }},
		"fields": {change: func(o *weirpb.Operator) { o.States[0].ValueSchema = schema[grown]() }, want: []string{
			"users/cart migrated: field Cents renamed to Total, field Total widened from int32 to int64, field Items added, field Owner removed"}},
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
			comparison := Compare(shopPlan(), changed(c.change), c.drop)
			var got []string
			for _, row := range comparison.Rows {
				if row.Fate != Kept || row.Detail != "" {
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
	wantError(t, Compare(shopPlan(), next, nil).Err(),
		`operator "users", state "cart": field Cents`, `operator "orders", state "splits": the job has no operator with this id`)
}

func TestCommitsAndRecordsInFlightNeedATaker(t *testing.T) {
	f := shop(t, 2, nil)
	f.parts[1].Operators[1].InFlight = []*weirpb.InFlight{{Records: [][]byte{value("order")}}}
	snap := must(checkpoint.Load(t.Context(), f.storage, f.seal()))
	if a, b := CheckCommits(snap, shopPlan()), CheckInFlight(snap, shopPlan()); a != nil || b != nil {
		t.Errorf("the same plan is refused: %v, %v", a, b)
	}

	next := shopPlan()
	next.Operators[2].Kind = "Process"
	wantError(t, CheckCommits(snap, next), `operator "out"`, "committed")
	next.Operators = next.Operators[:2]
	wantError(t, CheckCommits(snap, next), `operator "out"`, "committed")
	next.Edges[0].Input = 1
	wantError(t, CheckInFlight(snap, next), `operator "users"`, "input 1")
	next.Operators = next.Operators[:1]
	wantError(t, CheckInFlight(snap, next), `operator "users"`, "no operator with this id")
}
