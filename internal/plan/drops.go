package plan

import (
	"fmt"
	"slices"
	"strings"
)

// Drops names what the user has agreed to lose in a restore.
type Drops struct {
	// States are left behind whole. Each is named "operator/state".
	States []string
	// Fields may be missing from the new types. Each is named "operator/state/Field".
	Fields []string
}

// judgeLoss refuses a row that would lose fields, unless the user has named them all.
func (d Drops) judgeLoss(row *Row, removed []string) {
	var fields, flags []string
	for _, field := range removed {
		name := row.Name() + "/" + field
		row.lost = append(row.lost, name)
		if !slices.Contains(d.Fields, name) {
			row.Unnamed = append(row.Unnamed, name)
			fields, flags = append(fields, field), append(flags, "--drop-field "+name)
		}
	}
	if len(fields) == 0 {
		return
	}
	noun := "field"
	if len(fields) > 1 {
		noun = "fields"
	}
	oldName := fields[0][strings.LastIndex(fields[0], ".")+1:]
	row.Fate = Refused
	row.Detail = fmt.Sprintf("the new type lacks the stored %s %s; tag a renamed field with its old name, as in `weir:\"was=%s\"`, or pass %s to lose the data",
		noun, strings.Join(fields, ", "), oldName, strings.Join(flags, " "))
}

// unmatched returns a refused row for each name that stands for nothing among the rows of the stored states.
func (d Drops) unmatched(stored []Row) (rows []Row) {
	var states, lost []string
	for _, row := range stored {
		states, lost = append(states, row.Name()), append(lost, row.lost...)
	}
	for _, name := range d.States {
		if !slices.Contains(states, name) {
			operator, state, _ := strings.Cut(name, "/")
			detail := "--drop-state " + name + " matches nothing; " + Holding(states)
			rows = append(rows, Row{Operator: operator, State: state, Fate: Refused, Detail: detail})
		}
	}
	for _, name := range d.Fields {
		operator, rest, _ := strings.Cut(name, "/")
		state, _, _ := strings.Cut(rest, "/")
		// Unfinished work comes and goes between checkpoints, so a name for it need not match in this one.
		if !slices.Contains(lost, name) && !isPending(state) {
			detail := "--drop-field " + name + " matches nothing; the new version loses " + listOr(lost, "no stored field")
			rows = append(rows, Row{Operator: operator, State: state, Fate: Refused, Detail: detail})
		}
	}
	return rows
}

// Holding lists the states of a snapshot, for an error about a name that is not among them.
func Holding(states []string) string { return "the snapshot holds " + listOr(states, "no state") }

func listOr(names []string, none string) string {
	if len(names) == 0 {
		return none
	}
	return strings.Join(names, ", ")
}
