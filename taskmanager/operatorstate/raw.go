package operatorstate

import (
	"bytes"
	"fmt"
	"io"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/taskmanager/exchange"
	"github.com/weirstream/weir/taskmanager/task"
)

// DeclareRaw declares the state that stream.NewRaw describes.
func DeclareRaw(op *task.Operator, name string, save func(io.Writer) error, restore func(io.Reader) error) {
	op.Parts.States = append(op.Parts.States, task.State{
		State: &weirpb.State{Name: name, Kind: weirpb.State_RAW},
		Restore: func(_ *weirpb.State, subtasks []*weirpb.OperatorState) error {
			for _, piece := range dealt(op.Place, subtasks) {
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

// DeclareRawKeyed declares the state that stream.NewRawKeyed describes. An item's index is its key group.
func DeclareRawKeyed[K comparable](op *task.Operator, name string, keys *codec.Key[K], save func(put func(K, []byte)) error, restore func(K, []byte) error) {
	groups := op.Place.Groups()
	op.Parts.States = append(op.Parts.States, task.State{
		State: &weirpb.State{Name: name, Kind: weirpb.State_RAW_KEYED},
		Restore: func(_ *weirpb.State, subtasks []*weirpb.OperatorState) error {
			for _, piece := range AllItems(subtasks) {
				if !groups.Contains(uint16(piece.Index)) {
					continue
				}
				key, err := keys.Decode(piece.Key)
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
				group := keys.Group(key)
				if !groups.Contains(group) {
					op.Fail(fmt.Errorf("state %q saves the key %s, which belongs to another subtask", name, exchange.DescribeKey(key)))
				}
				saved.Items = append(saved.Items, &item{Key: keys.Append(nil, key), Value: bytes.Clone(data), Index: uint32(group)})
			})
		},
	})
}
