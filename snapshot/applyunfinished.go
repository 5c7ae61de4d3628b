package snapshot

import (
	"bytes"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/internal/keygroup"
	"github.com/weirstream/weir/internal/plan"
)

// groupLane names the lanes of a keyed operator's records. The index of such a lane is a key group.
const groupLane = "group"

// eraseUnfinishedWork removes the erased keys' records in flight to an operator, and reports the operator if what is
// left may hold such a key. It removes no output and no record that waits in a MapAsync: those have no key, and even
// one that a handler emitted for the erased key may carry the data of others.
func (a *application) eraseUnfinishedWork(operator *plan.Operator, subtasks []*weirpb.OperatorSnapshot) {
	groups := a.edit.stored.ErasedGroups
	var keys [][]byte
	for _, erased := range a.edit.stored.ErasedKeys {
		if erased.Operator == operator.Id && codec.SameSchema(erased.KeySchema, operator.KeySchema) {
			keys = append(keys, erased.Key)
		}
	}
	callMayBeOfKey := func(call *weirpb.OperatorState_Item) bool {
		return operator.Kind == "MapAsync" && (string(call.Key) != groupLane || slices.Contains(groups, call.Index))
	}
	// An operator that loses only some of its states keeps its records, for the sake of the others.
	keptMayBeOfKey := func(key []byte) bool { return keys == nil && slices.Contains(groups, uint32(keygroup.Of(key))) }

	var waiting, uncommitted bool
	for subtask, saved := range subtasks {
		owns := func(group uint32) bool { return keygroup.Owner(uint16(group), len(subtasks)) == subtask }
		for _, records := range saved.InFlight {
			if len(records.Keys) != len(records.Records) {
				waiting = waiting || slices.ContainsFunc(groups, owns)
				continue
			}
			a.tallyOf(plan.StateName(operator.Id, plan.InFlightName(records.Input))).Removed += removeInFlight(records, keys)
			waiting = waiting || slices.ContainsFunc(records.Keys, keptMayBeOfKey)
		}
		saved.InFlight = slices.DeleteFunc(saved.InFlight, func(records *weirpb.InFlight) bool { return len(records.Records) == 0 })
		for _, share := range saved.States {
			waiting = waiting || slices.ContainsFunc(share.Items, callMayBeOfKey)
		}
		uncommitted = uncommitted || len(saved.Commits) > 0
	}
	if waiting {
		a.report.WaitingRecords = append(a.report.WaitingRecords, operator.Id)
	}
	if uncommitted {
		a.report.UncommittedOutput = append(a.report.UncommittedOutput, operator.Id)
	}
}

// removeInFlight removes the records that have one of the keys, and returns how many those were.
func removeInFlight(records *weirpb.InFlight, keys [][]byte) (removed int64) {
	all, times, allKeys := records.Records, records.Times, records.Keys
	records.Records, records.Times, records.Keys = nil, nil, nil
	for i, key := range allKeys {
		if slices.ContainsFunc(keys, func(erased []byte) bool { return bytes.Equal(erased, key) }) {
			removed++
			continue
		}
		records.Records, records.Keys = append(records.Records, all[i]), append(records.Keys, key)
		if i < len(times) {
			records.Times = append(records.Times, times[i])
		}
	}
	return removed
}

// tallyOf returns the report's tally of a state, which it adds if there is none.
func (a *application) tallyOf(state string) *weirpb.EditReport_Tally {
	if i := slices.IndexFunc(a.report.Tallies, func(t *weirpb.EditReport_Tally) bool { return t.State == state }); i >= 0 {
		return a.report.Tallies[i]
	}
	a.report.Tallies = append(a.report.Tallies, &weirpb.EditReport_Tally{State: state})
	return a.report.Tallies[len(a.report.Tallies)-1]
}
