package snapshot

import (
	"errors"
	"fmt"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
)

const takeSavepoint = "resume the job as it was, stop it, and restore the savepoint"

// CheckCommits refuses a plan that could not finish the output that a checkpoint
// has prepared, because a sink is gone. A checkpoint lists its commits even
// after they are finished, so skip this check if they are known to be.
func CheckCommits(snap *checkpoint.Snapshot, next *weirpb.Plan) error {
	return checkOperators(snap, func(stored *weirpb.Operator, saved *weirpb.OperatorSnapshot) error {
		if len(saved.GetCommits()) == 0 || operatorIn(next, stored.Id).GetKind() == stored.Kind {
			return nil
		}
		return fmt.Errorf("the checkpoint holds output that may not be committed yet, and the job has no sink "+
			"with this id to commit it; keep the sink, or %s", takeSavepoint)
	})
}

// CheckInFlight refuses a plan that could not handle the records that an
// unaligned checkpoint saved on their way to an operator.
func CheckInFlight(snap *checkpoint.Snapshot, next *weirpb.Plan) error {
	return checkOperators(snap, func(stored *weirpb.Operator, saved *weirpb.OperatorSnapshot) error {
		for _, records := range saved.GetInFlight() {
			if err := takesRecords(next, stored, records); err != nil {
				return fmt.Errorf("the checkpoint holds records that were on their way to it, but %w; change it back, or %s", err, takeSavepoint)
			}
		}
		return nil
	})
}

func takesRecords(next *weirpb.Plan, stored *weirpb.Operator, records *weirpb.InFlight) error {
	feeds := func(e *weirpb.Edge) bool {
		return e.To == stored.Id && e.Input == records.Input && e.Routing == weirpb.Edge_KEYED
	}
	switch {
	case len(records.Records) == 0:
		return nil
	case operatorIn(next, stored.Id) == nil:
		return errors.New("the job has no operator with this id")
	case !slices.ContainsFunc(next.Edges, feeds):
		return fmt.Errorf("its input %d is gone or no longer keyed", records.Input+1)
	}
	return nil
}

// checkOperators returns the first error among the subtasks of each operator.
func checkOperators(snap *checkpoint.Snapshot, check func(*weirpb.Operator, *weirpb.OperatorSnapshot) error) error {
	var refusals []error
	for _, operator := range snap.Manifest.GetPlan().GetOperators() {
		_, subtasks := snap.Operator(operator.Id)
		for _, saved := range subtasks {
			if err := check(operator, saved); err != nil {
				refusals = append(refusals, fmt.Errorf("operator %q: %w", operator.Id, err))
				break
			}
		}
	}
	return errors.Join(refusals...)
}
