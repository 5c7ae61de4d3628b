package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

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
func (r Row) Name() string { return StateName(r.Operator, r.State) }

// Comparison says what a restore would do. It has a row for each stored state, then one for each new state,
// then a refused one for each name in [Drops] that matches nothing, and then the rows of [ComparePending].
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

// Stored is what a snapshot holds: the plan of the job that took it, and what each subtask of each task saved.
type Stored struct {
	Plan  *Plan
	Parts []*weirpb.Part
}

// savedBy returns what the subtasks of an operator saved.
func (s Stored) savedBy(operator *Operator) (subtasks []*weirpb.OperatorSnapshot) {
	for _, part := range s.Parts {
		for _, saved := range part.Operators {
			if saved.Operator == operator.Id {
				subtasks = append(subtasks, saved)
			}
		}
	}
	return subtasks
}

// CompareAll says what a restore under the next plan does to all that a snapshot
// holds. It is the one check that every restore must pass: [Compare] and [ComparePending].
func CompareAll(stored Stored, next *Plan, drop Drops, committed bool) Comparison {
	states := Compare(stored.Plan, next, drop)
	return Comparison{append(states.Rows, ComparePending(stored, next, drop, committed)...)}
}

// Compare says what a restore under the next plan does to each stored state. A
// state that is dropped, and that the next plan declares too, starts empty.
// A connector's notes get no row, since no result depends on them.
func Compare(stored, next *Plan, drop Drops) Comparison {
	var rows []Row
	for _, operator := range stored.Operators {
		for _, state := range operator.GetStates() {
			if !state.GetNotes() {
				rows = append(rows, compareState(operator, state, next.Operator(operator.Id), drop))
			}
		}
	}
	unmatched := drop.unmatched(rows)
	for _, operator := range next.Operators {
		for _, state := range operator.GetStates() {
			if !state.GetNotes() && stored.Operator(operator.Id).State(state.GetName()) == nil {
				rows = append(rows, Row{Operator: operator.Id, State: state.GetName(), Fate: New})
			}
		}
	}
	return Comparison{append(rows, unmatched...)}
}

func compareState(operator *Operator, stored *weirpb.State, nextOperator *Operator, drop Drops) Row {
	row := Row{Operator: operator.Id, State: stored.GetName(), Fate: Kept}
	next := nextOperator.State(row.State)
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
	if before, after := DescribeTTL(stored), DescribeTTL(next); before != after {
		changes = append(changes, fmt.Sprintf("TTL was %s and is now %s", before, after))
	}
	row.Detail = strings.Join(changes, ", ")
	drop.judgeLoss(&row, removed)
	return row
}

// sameDeclaration checks that the next operator can take over a stored state, apart from the type of its values.
// Its error ends with a remedy, to which the caller adds the remedy of dropping the state.
func sameDeclaration(operator *Operator, stored *weirpb.State, nextOperator *Operator) error {
	next := nextOperator.State(stored.GetName())
	switch {
	case nextOperator == nil:
		return errors.New("the job has no operator with this id; give the id back")
	case next == nil:
		return errors.New("the operator no longer declares this state; declare it again")
	}
	if err := CheckState(stored, next); err != nil || !ByOperatorKey(stored.Kind) {
		return err
	}
	return CheckKey("the operator's key", operator.KeySchema, nextOperator.KeySchema)
}

// CheckState says why a stored state cannot be restored as next, apart from the type of its values.
func CheckState(stored, next *weirpb.State) error {
	if stored.Kind != next.Kind {
		return fmt.Errorf("its kind was %s and is now %s; change it back", KindName(stored.Kind), KindName(next.Kind))
	}
	if err := CheckSettings(stored.Settings, next.Settings); err != nil {
		return err
	}
	return CheckKey("the key of its rows", stored.MapKeySchema, next.MapKeySchema)
}

// CheckSettings refuses a change to the settings that give a state's values their meaning, such as a window's size.
func CheckSettings(stored, next string) error {
	if stored != next {
		return fmt.Errorf("it was kept for %q and is now for %q; change that back", stored, next)
	}
	return nil
}

// CheckKey refuses a change of schema that would change the bytes of keys, and so their groups. Its error calls the key what.
func CheckKey(what, stored, next string) error {
	if stored == next {
		return nil
	}
	if stored == "" || next == "" {
		return fmt.Errorf("%s was added or removed; change it back", what)
	}
	schemas, err := parseSchemas(stored, next)
	if err != nil {
		return fmt.Errorf("%w; change it back", err)
	}
	if !codec.SameKey(schemas[0], schemas[1]) {
		return fmt.Errorf("%s was %s and is now %s; change it back", what, schemas[0].Describe(), schemas[1].Describe())
	}
	return nil
}

// valueChanges lists the changes that a restore makes to each value, and the fields that are lost. Both lists
// are empty if the bytes stay as they are. Its error ends with remedies, as that of sameDeclaration does.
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

// route is [codec.Route] for schemas in their stored form. If the conversion leads to a migration function, via
// is the type that the function takes. Otherwise via is nil.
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
		schemas[i], err = codec.ParseSchema(text)
		if err != nil {
			return nil, err
		}
	}
	return schemas, nil
}
