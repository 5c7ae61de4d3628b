package stream

import (
	"fmt"
	"io"

	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/taskmanager/operatorstate"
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
	return newOperatorList[T](scope.subtask(), name, operatorstate.Dealt, options)
}

// NewUnionList declares a list for each subtask. After any restore, every
// subtask has the items of all, and should keep only those that it needs.
func NewUnionList[T any](scope AnyScope, name string, options ...StateOption) *OperatorList[T] {
	return newOperatorList[T](scope.subtask(), name, operatorstate.Union, options)
}

// NewNotes declares a list for a connector's own checks, which no result depends on.
//
// As with [NewUnionList], every subtask has the items of all after a restore. But
// a new version of the job may remove the operator or the list with no --drop-state,
// and notes are also restored for the last commits of a job that has ended.
// Nothing compares their type before a restore, so give them a new name when it changes.
func NewNotes[T any](scope AnyScope, name string) *OperatorList[T] {
	return newOperatorList[T](scope.subtask(), name, operatorstate.Notes, nil)
}

func newOperatorList[T any](s *Subtask, name string, kind operatorstate.ListKind, options []StateOption) *OperatorList[T] {
	list := &OperatorList[T]{}
	if spec, ok := newOperatorSpec[T](s, name, options); ok {
		operatorstate.DeclareList(s.op, spec, kind, &list.Items)
	}
	return list
}

// NewRaw declares state that the operator writes and reads itself. At each
// checkpoint, save writes this subtask's piece. The pieces are dealt out like a
// list's items, so after a rescale restore may be called several times, or never.
func NewRaw(scope AnyScope, name string, save func(io.Writer) error, restore func(io.Reader) error) {
	if s := scope.subtask(); s.instance.Declare(name) {
		operatorstate.DeclareRaw(s.op, name, save, restore)
	}
}

// NewRawKeyed declares keyed state that the operator holds, writes and reads
// itself. At each checkpoint, save puts the bytes of every key that it has.
// Restore is called for each on the subtask that owns the key by then.
func NewRawKeyed[K comparable](s *Scope[K], name string, save func(put func(key K, data []byte)) error, restore func(key K, data []byte) error) {
	if s.instance.Declare(name) {
		operatorstate.DeclareRawKeyed(s.op, name, s.keyed.Codec, save, restore)
	}
}

func newOperatorSpec[T any](s *Subtask, name string, options []StateOption) (state.Spec[T], bool) {
	spec, ok := newSpec[T](s, name, options)
	if spec.TTL != 0 {
		s.instance.RefuseHere(fmt.Errorf("state %q: only keyed state can have a TTL", name))
	}
	return spec, ok
}
