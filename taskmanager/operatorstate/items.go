// Package operatorstate saves and restores the states that an operator keeps outside its keyed table: lists, raw state and broadcast tables.
//
// Each is saved whole at every checkpoint, as a list of items. A restore gets the items of all the old subtasks, and picks this subtask's share.
package operatorstate

import (
	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/taskmanager/task"
)

type item = weirpb.OperatorState_Item

// AllItems returns the items of all the old subtasks.
func AllItems(subtasks []*weirpb.OperatorState) (all []*weirpb.OperatorState_Item) {
	for _, saved := range subtasks {
		all = append(all, saved.GetItems()...)
	}
	return all
}

// dealt returns a subtask's share of the items: its own if the parallelism is the same, and otherwise every so many.
func dealt(to task.Place, subtasks []*weirpb.OperatorState) (share []*item) {
	if len(subtasks) == to.Parallelism {
		return subtasks[to.Index].GetItems()
	}
	all := AllItems(subtasks)
	for i := to.Index; i < len(all); i += to.Parallelism {
		share = append(share, all[i])
	}
	return share
}

// Decode converts the values of stored items to the state's present type, and gives each to take.
func Decode[T any](spec state.Spec[T], declared *weirpb.State, items []*weirpb.OperatorState_Item, take func(*weirpb.OperatorState_Item, T) error) error {
	convert, err := spec.Converter(declared)
	if err != nil {
		return err
	}
	for _, stored := range items {
		encoded := stored.Value
		if convert != nil {
			encoded, err = convert(nil, encoded)
		}
		var value T
		if err == nil {
			err = spec.Codec.Decode(encoded, &value)
		}
		if err == nil {
			err = take(stored, value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
