package stream

// NewNotes declares a list for a connector's own checks, which no result depends on.
//
// As with [NewUnionList], every subtask has the items of all after a restore. But
// a new version of the job may remove the operator or the list with no --drop-state,
// and notes are also restored for the last commits of a job that has ended.
// Nothing compares their type before a restore, so give them a new name when it changes.
func NewNotes[T any](scope AnyScope, name string) *OperatorList[T] {
	op := scope.subtask().op
	before := len(op.States)
	list := NewUnionList[T](scope, name)
	for _, declared := range op.States[before:] {
		declared.Notes = true
	}
	return list
}
