package stream

import (
	"bytes"
	"fmt"
	"io"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/taskmanager/task"
)

// OperatorList is state that belongs to a subtask rather than to a key.
type OperatorList[T any] struct {
	// Items is restored before the OnOpen hooks, and saved whole at each
	// checkpoint, after the OnCheckpoint hooks. Change it as you like.
	Items []T
}

// NewOperatorList declares a list for each subtask. When the parallelism
// changes, the items of all are dealt out among the new subtasks.
func NewOperatorList[T any](scope AnyScope, name string, options ...StateOption) *OperatorList[T] {
	s := scope.subtask()
	return newOperatorList[T](s, name, weirpb.State_OPERATOR_LIST, options, s.dealt)
}

// NewUnionList declares a list for each subtask. After any restore, every
// subtask has the items of all, and should keep only those that it needs.
func NewUnionList[T any](scope AnyScope, name string, options ...StateOption) *OperatorList[T] {
	return newOperatorList[T](scope.subtask(), name, weirpb.State_UNION_LIST, options, allItems)
}

type item = weirpb.OperatorState_Item

func newOperatorList[T any](s *Subtask, name string, kind weirpb.State_Kind, options []StateOption, share func([]*weirpb.OperatorState) []*item) *OperatorList[T] {
	list := &OperatorList[T]{}
	spec, ok := newOperatorSpec[T](s, name, options)
	if !ok {
		return list
	}
	s.op.States = append(s.op.States, task.State{
		State: spec.Describe(kind),
		Restore: func(declared *weirpb.State, subtasks []*weirpb.OperatorState) error {
			list.Items = nil
			return decodeItems(spec, declared, share(subtasks), func(_ *item, value T) error {
				list.Items = append(list.Items, value)
				return nil
			})
		},
		Save: func() (*weirpb.OperatorState, error) {
			saved := &weirpb.OperatorState{}
			for i := range list.Items {
				encoded, err := spec.Codec.Append(nil, &list.Items[i])
				if err != nil {
					return nil, err
				}
				saved.Items = append(saved.Items, &item{Value: encoded})
			}
			return saved, nil
		},
	})
	return list
}

// NewRaw declares state that the operator writes and reads itself. At each
// checkpoint, save writes this subtask's piece. The pieces are dealt out like a
// list's items, so after a rescale restore may be called several times, or never.
func NewRaw(scope AnyScope, name string, save func(io.Writer) error, restore func(io.Reader) error) {
	s := scope.subtask()
	if !s.declare(name) {
		return
	}
	s.op.States = append(s.op.States, task.State{
		State: &weirpb.State{Name: name, Kind: weirpb.State_RAW},
		Restore: func(_ *weirpb.State, subtasks []*weirpb.OperatorState) error {
			for _, piece := range s.dealt(subtasks) {
				if err := restore(bytes.NewReader(piece.Value)); err != nil {
					return err
				}
			}
			return nil
		},
		Save: func() (*weirpb.OperatorState, error) {
			var piece bytes.Buffer
			err := save(&piece)
			return &weirpb.OperatorState{Items: []*item{{Value: piece.Bytes()}}}, err
		},
	})
}

// NewRawKeyed declares keyed state that the operator holds, writes and reads
// itself. At each checkpoint, save puts the bytes of every key that it has.
// Restore is called for each on the subtask that owns the key by then.
func NewRawKeyed[K comparable](s *Scope[K], name string, save func(put func(key K, data []byte)) error, restore func(key K, data []byte) error) {
	if !s.declare(name) {
		return
	}
	s.op.States = append(s.op.States, task.State{
		State: &weirpb.State{Name: name, Kind: weirpb.State_RAW_KEYED},
		Restore: func(_ *weirpb.State, subtasks []*weirpb.OperatorState) error {
			for _, piece := range allItems(subtasks) {
				if !s.op.Groups().Contains(uint16(piece.Index)) {
					continue
				}
				key, err := s.keyCodec.Decode(piece.Key)
				if err == nil {
					err = restore(key, bytes.Clone(piece.Value))
				}
				if err != nil {
					return err
				}
			}
			return nil
		},
		Save: func() (*weirpb.OperatorState, error) {
			saved := &weirpb.OperatorState{}
			return saved, save(func(key K, data []byte) {
				group := s.keyCodec.Group(key)
				if !s.op.Groups().Contains(group) {
					s.op.Fail(fmt.Errorf("state %q saves the key %s, which belongs to another subtask", name, describeKey(key)))
				}
				saved.Items = append(saved.Items, &item{Key: s.keyCodec.Append(nil, key), Value: bytes.Clone(data), Index: uint32(group)})
			})
		},
	})
}

func newOperatorSpec[T any](s *Subtask, name string, options []StateOption) (state.Spec[T], bool) {
	spec, ok := newSpec[T](s, name, options)
	if spec.TTL != 0 {
		s.refuseHere(fmt.Errorf("state %q: only keyed state can have a TTL", name))
	}
	return spec, ok
}

// dealt returns this subtask's share of the old subtasks' items.
func (s *Subtask) dealt(subtasks []*weirpb.OperatorState) (share []*item) {
	if len(subtasks) == s.Parallelism() {
		return subtasks[s.Index()].GetItems()
	}
	all := allItems(subtasks)
	for i := s.Index(); i < len(all); i += s.Parallelism() {
		share = append(share, all[i])
	}
	return share
}

func allItems(subtasks []*weirpb.OperatorState) (all []*item) {
	for _, saved := range subtasks {
		all = append(all, saved.GetItems()...)
	}
	return all
}

// decodeItems converts stored items to the state's present type.
func decodeItems[T any](spec state.Spec[T], declared *weirpb.State, items []*item, take func(*item, T) error) error {
	convert, err := spec.Converter(declared)
	if err != nil {
		return err
	}
	for _, stored := range items {
		encoded := stored.Value
		if convert != nil {
			if encoded, err = convert(nil, encoded); err != nil {
				return err
			}
		}
		var value T
		if err := spec.Codec.Decode(encoded, &value); err != nil {
			return err
		}
		if err := take(stored, value); err != nil {
			return err
		}
	}
	return nil
}
