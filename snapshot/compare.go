package snapshot

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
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
)

// Row is the fate of one state.
type Row struct {
	Operator string `json:"operator"`
	State    string `json:"state"`
	Fate     Fate   `json:"fate"`
	// Detail lists the changes, or says why the state is refused.
	Detail string `json:"detail,omitempty"`
}

// Name returns "operator/state".
func (r Row) Name() string { return nameOf(r.Operator, r.State) }

func nameOf(operator, state string) string { return operator + "/" + state }

// Comparison holds a row for each stored state, then one for each new state,
// and a refused one for each name to drop that matches nothing.
type Comparison struct{ Rows []Row }

// Err returns nil if the restore can go ahead, and else every refusal, one to a line.
func (c Comparison) Err() error {
	var refusals []error
	for _, row := range c.Rows {
		if row.Fate == Refused {
			refusals = append(refusals, fmt.Errorf("operator %q, state %q: %s", row.Operator, row.State, row.Detail))
		}
	}
	return errors.Join(refusals...)
}

// Compare says what a restore under the next plan does to each stored state.
// Drop holds the "operator/state" names of those to leave behind; one that the
// next plan declares too starts empty.
func Compare(stored, next *weirpb.Plan, drop []string) Comparison {
	var rows []Row
	var names []string
	for _, operator := range stored.GetOperators() {
		for _, state := range operator.GetStates() {
			row := Row{Operator: operator.Id, State: state.GetName(), Fate: Dropped}
			if !slices.Contains(drop, row.Name()) {
				row.Fate, row.Detail = fateOf(operator, state, operatorIn(next, operator.Id))
			} else if stateIn(operatorIn(next, operator.Id), row.State) != nil {
				row.Detail = "starts again empty"
			}
			if row.Fate == Refused {
				row.Detail += ", or pass --drop-state " + row.Name() + " to lose its data"
			}
			rows, names = append(rows, row), append(names, row.Name())
		}
	}
	for _, operator := range next.GetOperators() {
		for _, state := range operator.GetStates() {
			if stateIn(operatorIn(stored, operator.Id), state.GetName()) == nil {
				rows = append(rows, Row{Operator: operator.Id, State: state.GetName(), Fate: New})
			}
		}
	}
	for _, name := range drop {
		if !slices.Contains(names, name) {
			operator, state, _ := strings.Cut(name, "/")
			rows = append(rows, Row{operator, state, Refused, "--drop-state " + name + " matches nothing; " + holding(names)})
		}
	}
	return Comparison{rows}
}

func holding(names []string) string {
	if len(names) == 0 {
		return "the snapshot holds no state"
	}
	return "the snapshot holds " + strings.Join(names, ", ")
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

// fateOf returns a refusal's detail with its first remedy, for the caller to add the last.
func fateOf(operator *weirpb.Operator, stored *weirpb.State, nextOperator *weirpb.Operator) (Fate, string) {
	next := stateIn(nextOperator, stored.GetName())
	switch {
	case nextOperator == nil:
		return Refused, "the job has no operator with this id; give the id back"
	case next == nil:
		return Refused, "the operator no longer declares this state; declare it again"
	case stored.Kind != next.Kind:
		return Refused, fmt.Sprintf("its kind was %s and is now %s; change it back", kindName(stored.Kind), kindName(next.Kind))
	case stored.Settings != next.Settings:
		return Refused, fmt.Sprintf("it was kept for %q and is now for %q; change that back", stored.Settings, next.Settings)
	}
	err := sameKey("the key of its rows", stored.MapKeySchema, next.MapKeySchema)
	if err == nil && byOperatorKey(stored.Kind) {
		err = sameKey("the operator's key", operator.KeySchema, nextOperator.KeySchema)
	}
	if err != nil {
		return Refused, err.Error() + "; change it back"
	}
	changes, err := valueChanges(stored, next)
	if err != nil {
		return Refused, err.Error() + "; change it back, or add a migration function"
	}
	fate := Kept
	if len(changes) > 0 {
		fate = Migrated
	}
	if before, after := describeTTL(stored), describeTTL(next); before != after {
		changes = append(changes, fmt.Sprintf("TTL was %s and is now %s", before, after))
	}
	return fate, strings.Join(changes, ", ")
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

// valueChanges lists what a restore does to each value. It is empty if the bytes stay.
func valueChanges(stored, next *weirpb.State) ([]string, error) {
	if stored.ValueSchema == next.ValueSchema {
		return nil, nil
	}
	schemas, err := parseSchemas(append([]string{stored.ValueSchema, next.ValueSchema}, next.MigratesFrom...)...)
	if err != nil {
		return nil, err
	}
	olds := schemas[2:]
	via, conversion, err := codec.Route(schemas[0], schemas[1], olds)
	if err != nil {
		return nil, err
	}
	if via == codec.Direct {
		return conversion.Changes(), nil
	}
	return append(conversion.Changes(), "by the function from "+olds[via].Describe()), nil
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
