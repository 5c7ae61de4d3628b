package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/codec"
)

// Beside its states, a checkpoint may hold an operator's unfinished work: records in flight, commits and staged
// output. Each kind gets a [Row], under a name that no state can have.
const (
	pendingPrefix = "@"
	inputPrefix   = pendingPrefix + "input" // followed by the input's number, from 1
	commitsName   = pendingPrefix + "commits"
	stagedName    = pendingPrefix + "staged"
)

const finishFirst = "To have the old version finish that work instead, run it and `weir stop` it first"

// InFlightName is the name that stands in a state's place for the records in flight to an input, which counts from 0.
func InFlightName(input uint32) string { return fmt.Sprint(inputPrefix, input+1) }

func isPending(state string) bool { return strings.HasPrefix(state, pendingPrefix) }

// pending is one kind of unfinished work of one operator.
type pending struct {
	name string
	// what describes the work, after "the checkpoint holds".
	what string
	// stored holds each schema that some of the work was saved under.
	stored []string
	// next is the schema that the new version reads it as.
	next string
	// obstacle says why the new version cannot take the work, whatever its schema.
	obstacle error
}

// ComparePending says what a restore under the next plan does to the records in
// flight, the commits and the staged output of a checkpoint. It has no row for
// what stays as it is. A checkpoint lists its commits even after they are
// finished, so pass committed if they are known to be.
func ComparePending(stored Stored, next *Plan, drop Drops, committed bool) (rows []Row) {
	for _, operator := range stored.Plan.Operators {
		subtasks := stored.savedBy(operator)
		work := recordsInFlight(operator, subtasks, next)
		if !committed {
			work = append(work, uncommitted(operator, subtasks, next)...)
		}
		for _, p := range work {
			if row := p.judge(operator.Id, next.Proto.GetDescribesRecords(), drop); row.Fate != Kept {
				rows = append(rows, row)
			}
		}
	}
	return rows
}

// judge returns the row for the work. It compares schemas only if the next plan describes them, which the plan
// of a job built with the first release does not.
func (p *pending) judge(operator string, described bool, drop Drops) Row {
	row := Row{Operator: operator, State: p.name, Fate: Kept}
	var changes, removed []string
	err := p.obstacle
	if err == nil && described {
		changes, removed, err = p.changes()
	}
	switch {
	case err != nil:
		row.Fate, row.Detail = Refused, err.Error()+"; change it back"
	case len(changes) > 0:
		row.Fate, row.Detail = Migrated, strings.Join(changes, ", ")
		drop.judgeLoss(&row, removed)
	}
	if row.Fate == Refused {
		row.Detail = fmt.Sprintf("the checkpoint holds %s, but %s. %s", p.what, row.Detail, finishFirst)
	}
	return row
}

func (p *pending) changes() (changes, removed []string, err error) {
	for _, stored := range p.stored {
		conversion, _, err := route(stored, p.next, nil)
		if err != nil {
			return nil, nil, err
		}
		changes, removed = appendNew(changes, conversion.Changes()...), appendNew(removed, conversion.Removed()...)
	}
	return changes, removed, nil
}

func appendNew(to []string, items ...string) []string {
	for _, item := range items {
		if !slices.Contains(to, item) {
			to = append(to, item)
		}
	}
	return to
}

// recordsInFlight returns the records that an unaligned checkpoint saved on their way to each input of an operator.
func recordsInFlight(operator *Operator, subtasks []*weirpb.OperatorSnapshot, next *Plan) (work []*pending) {
	byInput := map[uint32]*pending{}
	for _, saved := range subtasks {
		for _, records := range saved.GetInFlight() {
			if len(records.Records) == 0 {
				continue
			}
			p := byInput[records.Input]
			if p == nil {
				p = pendingInput(operator.Id, records.Input, next)
				byInput[records.Input], work = p, append(work, p)
			}
			p.stored = appendNew(p.stored, records.Schema)
		}
	}
	return work
}

func pendingInput(id string, input uint32, next *Plan) *pending {
	p := &pending{name: InFlightName(input), what: fmt.Sprintf("records in flight to its input %d", input+1)}
	feeds := func(e *Edge) bool { return e.Input == int(input) && e.Routing == weirpb.Edge_KEYED }
	switch operator := next.Operator(id); {
	case operator == nil:
		p.obstacle = errors.New("the job has no operator with this id")
	case int(input) < len(operator.InputSchemas) && operator.InputSchemas[input] != "":
		// Only a keyed input has a schema. The one for combined records has no edge of its own.
		p.next = operator.InputSchemas[input]
	case !slices.ContainsFunc(operator.Inputs, feeds):
		p.obstacle = errors.New("that input is gone or no longer keyed")
	}
	return p
}

// uncommitted returns the data of an operator's commits, and the records that they have staged.
func uncommitted(operator *Operator, subtasks []*weirpb.OperatorSnapshot, next *Plan) []*pending {
	var taker *weirpb.Operator
	if o := next.Operator(operator.Id); o != nil {
		taker = o.Operator
	}
	commits := &pending{name: commitsName, what: "output that may not be committed yet", next: taker.GetCommitSchema()}
	staged := &pending{name: stagedName, what: "staged output that may not be committed yet", next: taker.GetStagedSchema()}
	for _, saved := range subtasks {
		for _, commit := range saved.GetCommits() {
			commits.stored = appendNew(commits.stored, commit.Schema)
			if len(commit.Files) > 0 && next.Proto.GetDescribesRecords() {
				staged.addSchemaOf(commit)
			}
		}
	}
	wasStaged := len(staged.stored) > 0 || staged.obstacle != nil
	switch {
	case len(commits.stored) == 0:
		return nil
	case taker.GetKind() != operator.Kind || next.Proto.GetDescribesRecords() && commits.next == "":
		commits.obstacle = errors.New("the job has no sink with this id to commit it")
	case next.Proto.GetDescribesRecords() && wasStaged != (staged.next != ""):
		commits.obstacle = errors.New("the sink with this id is now of another kind")
	default:
		return []*pending{commits, staged}
	}
	return []*pending{commits}
}

// stagedOutput is the part of a staged sink's commit that describes its file. Only such commits have files.
type stagedOutput struct{ Schema string }

func (p *pending) addSchemaOf(commit *weirpb.Commit) {
	output, err := readStagedOutput(commit)
	if err != nil {
		p.obstacle = fmt.Errorf("its description cannot be read: %w", err)
		return
	}
	p.stored = appendNew(p.stored, output.Schema)
}

func readStagedOutput(commit *weirpb.Commit) (output stagedOutput, err error) {
	c, err := codec.For[stagedOutput]()
	if err != nil {
		return output, err
	}
	conversion, _, err := route(commit.Schema, c.Schema().String(), nil)
	if err != nil {
		return output, err
	}
	data, err := conversion.Append(nil, commit.Data)
	if err == nil {
		err = c.Decode(data, &output)
	}
	return output, err
}
