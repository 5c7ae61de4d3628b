package task

import (
	"io/fs"
	"syscall"
	"testing"

	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/state/entries"
)

// unreadableStore fails in a way that is not taken for a fault of the disk.
type unreadableStore struct{ state.Store }

func (unreadableStore) MayHave(_ [][]byte, may []bool) {
	for i := range may {
		may[i] = true
	}
}

func (unreadableStore) Seek([]byte, func(*entries.Entry) bool) error {
	return &fs.PathError{Op: "open", Path: "000001.sst", Err: syscall.EMFILE}
}

func TestARecordIsNotBlamedForAStoreThatCannotBeRead(t *testing.T) {
	var failure error
	table := state.NewTable(Place{Parallelism: 1}.Groups(), &state.Clock{}, func(err error) { failure = err })
	keyCodec, _ := codec.KeyFor[string]()
	values, _ := codec.For[int]()
	keys, value := state.NewKeys(table, keyCodec), state.NewValue(table, state.Spec[int]{Name: "value", Codec: values})
	table.Attach(unreadableStore{}, 1<<20, 1<<20, false)
	keys.Resolve([]string{"k"})
	keys.Select(0)
	value.Get()
	if failure == nil || BlamesRecord(failure) {
		t.Errorf("the record is blamed for %v", failure)
	}
}
