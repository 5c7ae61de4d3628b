package snapshot

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/internal/codec"
)

// Fate is what a restore does to a state.
type Fate string

// The fates of a state.
const (
	Kept     Fate = "kept"     // restored as it is
	New      Fate = "new"      // starts empty
	Migrated Fate = "migrated" // converted, by field names or by a function
	Dropped  Fate = "dropped"  // left behind, as the user asked
	Refused  Fate = "refused"  // stands in the way of the restore
	// FinishedFirst is unfinished work that the new version could not take, and that the running job finishes before it stops.
	FinishedFirst Fate = "finished first"
)

// Row is the fate of one state, or of one kind of unfinished work.
type Row struct {
	Operator string `json:"operator"`
	State    string `json:"state"`
	Fate     Fate   `json:"fate"`
	// Detail lists the changes, or says why the state is refused.
	Detail string `json:"detail,omitempty"`
	// Unnamed holds the fields that the row is refused for, as [Drops.Fields] would name them.
	Unnamed []string `json:"-"`
	// lost holds all the fields that the new type lacks, named in the same way.
	lost []string
}

// Name returns "operator/state".
func (r Row) Name() string { return nameOf(r.Operator, r.State) }

func nameOf(operator, state string) string { return operator + "/" + state }

// Comparison holds a row for each stored state, then one for each new state,
// a refused one for each name to drop that matches nothing, and those of [ComparePending].
type Comparison struct{ Rows []Row }

// Err returns nil if the restore can go ahead, and else every refusal, one to a line.
func (c Comparison) Err() error {
	var refusals []error
	for _, row := range c.Rows {
		switch {
		case row.Fate != Refused:
		case isPending(row.State):
			refusals = append(refusals, fmt.Errorf("operator %q: %s", row.Operator, row.Detail))
		default:
			refusals = append(refusals, fmt.Errorf("operator %q, state %q: %s", row.Operator, row.State, row.Detail))
		}
	}
	return errors.Join(refusals...)
}

// CompareAll says what a restore under the next plan does to all that a snapshot
// holds. It is the one check that every restore must pass: [Compare] and [ComparePending].
func CompareAll(snap *checkpoint.Snapshot, next *weirpb.Plan, drop Drops, committed bool) Comparison {
	states := Compare(snap.Manifest.Plan, next, drop)
	return Comparison{append(states.Rows, ComparePending(snap, next, drop, committed)...)}
}

// Compare says what a restore under the next plan does to each stored state. A
// state that is dropped, and that the next plan declares too, starts empty.
// A connector's notes get no row, since no result depends on them.
func Compare(stored, next *weirpb.Plan, drop Drops) Comparison {
	var rows []Row
	for _, operator := range stored.GetOperators() {
		for _, state := range operator.GetStates() {
			if !state.GetNotes() {
				rows = append(rows, compareState(operator, state, operatorIn(next, operator.Id), drop))
			}
		}
	}
	unmatched := drop.unmatched(rows)
	for _, operator := range next.GetOperators() {
		for _, state := range operator.GetStates() {
			if !state.GetNotes() && stateIn(operatorIn(stored, operator.Id), state.GetName()) == nil {
				rows = append(rows, Row{Operator: operator.Id, State: state.GetName(), Fate: New})
			}
		}
	}
	return Comparison{append(rows, unmatched...)}
}

func compareState(operator *weirpb.Operator, stored *weirpb.State, nextOperator *weirpb.Operator, drop Drops) Row {
	row := Row{Operator: operator.Id, State: stored.GetName(), Fate: Kept}
	next := stateIn(nextOperator, row.State)
	if slices.Contains(drop.States, row.Name()) {
		row.Fate = Dropped
		if next != nil {
			row.Detail = "starts again empty"
		}
		return row
	}
	var changes, removed []string
	err := sameDeclaration(operator, stored, nextOperator)
	if err == nil {
		changes, removed, err = valueChanges(stored, next)
	}
	if err != nil {
		row.Fate, row.Detail = Refused, fmt.Sprintf("%v, or pass --drop-state %s to lose its data", err, row.Name())
		return row
	}
	if len(changes) > 0 {
		row.Fate = Migrated
	}
	if before, after := describeTTL(stored), describeTTL(next); before != after {
		changes = append(changes, fmt.Sprintf("TTL was %s and is now %s", before, after))
	}
	row.Detail = strings.Join(changes, ", ")
	drop.judgeLoss(&row, removed)
	return row
}

func operatorIn(plan *weirpb.Plan, id string) *weirpb.Operator {
	if i := slices.IndexFunc(plan.GetOperators(), func(o *weirpb.Operator) bool { return o.GetId() == id }); i >= 0 {
		return plan.Operators[i]
	}
	return nil
}

func stateIn(operator *weirpb.Operator, name string) *weirpb.State {
	if i := slices.IndexFunc(operator.GetStates(), func(s *weirpb.State) bool { return s.GetName() == name }); i >= 0 {
		return operator.States[i]
	}
	return nil
}

// sameDeclaration checks all of a state but its values. Its error ends in the first remedy.
func sameDeclaration(operator *weirpb.Operator, stored *weirpb.State, nextOperator *weirpb.Operator) error {
	next := stateIn(nextOperator, stored.GetName())
	switch {
	case nextOperator == nil:
		return errors.New("the job has no operator with this id; give the id back")
	case next == nil:
		return errors.New("the operator no longer declares this state; declare it again")
	case stored.Kind != next.Kind:
		return fmt.Errorf("its kind was %s and is now %s; change it back", kindName(stored.Kind), kindName(next.Kind))
	case stored.Settings != next.Settings:
		return fmt.Errorf("it was kept for %q and is now for %q; change that back", stored.Settings, next.Settings)
	}
	err := sameKey("the key of its rows", stored.MapKeySchema, next.MapKeySchema)
	if err == nil && byOperatorKey(stored.Kind) {
		err = sameKey("the operator's key", operator.KeySchema, nextOperator.KeySchema)
	}
	if err != nil {
		return fmt.Errorf("%w; change it back", err)
	}
	return nil
}

// inBackend reports whether states of a kind are entries of a KeyedSnapshot.
func inBackend(kind weirpb.State_Kind) bool { return kind < weirpb.State_OPERATOR_LIST }

func kindName(kind weirpb.State_Kind) string {
	return strings.ReplaceAll(strings.ToLower(kind.String()), "_", "-")
}

func describeTTL(s *weirpb.State) string {
	ttl := time.Duration(s.TtlMicros) * time.Microsecond
	switch {
	case ttl == 0:
		return "none"
	case s.TtlByEventTime:
		return ttl.String() + " of event time"
	}
	return ttl.String()
}

// sameKey checks that keys keep their bytes, and so their groups.
func sameKey(what, stored, next string) error {
	if stored == next {
		return nil
	}
	if stored == "" || next == "" {
		return fmt.Errorf("%s was added or removed", what)
	}
	schemas, err := parseSchemas(stored, next)
	if err == nil && !codec.SameKey(schemas[0], schemas[1]) {
		err = fmt.Errorf("%s was %s and is now %s", what, schemas[0].Describe(), schemas[1].Describe())
	}
	return err
}

// valueChanges lists what a restore does to each value, which is nothing if the
// bytes stay, and the fields that it loses. Its error ends in the first remedies.
func valueChanges(stored, next *weirpb.State) (changes, removed []string, err error) {
	if stored.ValueSchema == next.ValueSchema {
		return nil, nil, nil
	}
	conversion, via, err := route(stored.ValueSchema, next.ValueSchema, next.MigratesFrom)
	if err != nil {
		return nil, nil, fmt.Errorf("%w; change it back, or add a migration function", err)
	}
	changes = conversion.Changes()
	if via != nil {
		changes = append(changes, "by the function from "+via.Describe())
	}
	return changes, conversion.Removed(), nil
}

// route is [codec.Route] for schemas as they are stored. Via is the old type of
// the migration function that the conversion leads to, or nil.
func route(stored, next string, migratesFrom []string) (conversion *codec.Conversion, via *codec.Schema, err error) {
	schemas, err := parseSchemas(append([]string{stored, next}, migratesFrom...)...)
	if err != nil {
		return nil, nil, err
	}
	olds := schemas[2:]
	i, conversion, err := codec.Route(schemas[0], schemas[1], olds)
	if i != codec.Direct {
		via = olds[i]
	}
	return conversion, via, err
}

func parseSchemas(texts ...string) (schemas []*codec.Schema, err error) {
	schemas = make([]*codec.Schema, len(texts))
	for i, text := range texts {
		if schemas[i], err = codec.ParseSchema(text); err != nil {
			return nil, err
		}
	}
	return schemas, nil
}
