package plan

import (
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
)

// SpentSources returns the states, as "operator/state", of the sources that the next plan lacks and that had read all
// their input. A job that has ended and whose snapshot is only there to load another's state has no more use for them.
func SpentSources(stored Stored, next *Plan) (states []string) {
	unfinished := func(saved *weirpb.OperatorSnapshot) bool {
		return !slices.ContainsFunc(saved.States, (*weirpb.OperatorState).GetEnded)
	}
	for _, operator := range stored.Plan.Operators {
		if next.Operator(operator.Id) != nil || slices.ContainsFunc(stored.savedBy(operator), unfinished) {
			continue
		}
		for _, state := range operator.States {
			if state.Kind == weirpb.State_SPLITS {
				states = append(states, StateName(operator.Id, state.Name))
			}
		}
	}
	return states
}
