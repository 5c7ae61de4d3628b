package operatorstate

import (
	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/taskmanager/task"
)

// ListKind says what a restore does with the items of a list.
type ListKind int

const (
	// Dealt gives each item to one subtask.
	Dealt ListKind = iota
	// Union gives every item to every subtask.
	Union
	// Notes is a Union that no result depends on, so a new version of the job may leave it behind unasked.
	Notes
)

// DeclareList makes a slice part of the operator's checkpoints.
func DeclareList[T any](op *task.Operator, spec state.Spec[T], kind ListKind, list *[]T) {
	described := spec.Describe(weirpb.State_UNION_LIST)
	if kind == Dealt {
		described.Kind = weirpb.State_OPERATOR_LIST
	}
	described.Notes = kind == Notes
	op.Parts.States = append(op.Parts.States, task.State{
		State: described,
		Restore: func(declared *weirpb.State, subtasks []*weirpb.OperatorState) error {
			share := AllItems(subtasks)
			if kind == Dealt {
				share = dealt(op.Place, subtasks)
			}
			*list = nil
			return Decode(spec, declared, share, func(_ *item, value T) error {
				*list = append(*list, value)
				return nil
			})
		},
		Save: func() (*weirpb.OperatorState, error) {
			saved := &weirpb.OperatorState{}
			for i := range *list {
				encoded, err := spec.Codec.Append(nil, &(*list)[i])
				if err != nil {
					return nil, err
				}
				saved.Items = append(saved.Items, &item{Value: encoded})
			}
			return saved, nil
		},
	})
}
