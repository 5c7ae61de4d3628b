// Package guard stands between a task and each of the user's functions. It shows the record that a function failed on, and sets it aside.
//
// A record is set aside if the operator has a stream for failures, or if the job was told to skip the
// position that the record's failure gave. A position is the operator's id and a hash of the record.
//
// A pure function, such as that of a Map, changes nothing and emits nothing. So its guard catches the failure, and goes on.
//
// A handler may have changed state and emitted before it failed. Only going back to the last checkpoint undoes that:
//
//  1. The attempt fails, and names the record as a suspect, by its hash. No record was hashed before that.
//  2. The next attempt hashes each record before the handler gets it, and counts those that equal a suspect.
//     If the handler fails again, the suspect now says which of them it is. So an equal record
//     that does no harm is never set aside, and neither is one whose failure was a matter of chance.
//  3. The attempt after that diverts this one record before the handler. It goes to the stream
//     for failures as ordinary output, and so is there exactly once.
//  4. The next checkpoint clears the suspect, and the hashing stops.
//
// A part that a combiner has made of several records is never set aside. If a handler fails on one, the next attempt
// combines nothing for that operator, so that the handler fails on a single record or not at all.
//
// [task.Suspects] keeps the counts, and package restart keeps the suspects from one attempt to the next.
package guard

import (
	"fmt"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/taskmanager/task"
)

// Kind says what a guarded function is. A later kind can be called from within an earlier one of the same operator.
type Kind int

const (
	// Handler takes a record, or is a timer's callback.
	Handler Kind = iota + 1
	// Window computes a window's result. It is a handler too.
	Window
	// Pure neither changes state nor emits.
	Pure
)

// Config describes a function that takes records of type T. A timer or a window has a small T that stands for its firing.
type Config[T any] struct {
	Kind Kind
	// Name tells the function from the operator's others. It is part of each hash.
	Name string
	// Stream takes the records that are set aside. It is nil if the operator has no stream for them.
	Stream func(record T, reason string)

	// The rest is optional.

	// Owner is the operator that the function belongs to, if that is not the one that calls it.
	Owner *weirpb.Operator
	// Group returns the current key's group, in a keyed operator.
	Group func() uint16
	// Broadcast says that every subtask gets the same records.
	Broadcast bool
	// Combined says that each record is a part, which stands for several. Such a guard needs a Group.
	Combined bool
	// Routine says that failures are expected, so that the job's status does not list them.
	Routine bool
	// Recall returns the current record, for a caller that does not give it to [Guard.Enter].
	Recall func() T
	// Describe returns words such as `record {"id":7}`, and Encode appends bytes that are the same for equal records.
	Describe func(T) string
	Encode   func(dst []byte, record T) []byte
}

// Guard guards one function in one subtask. Only the task's loop may use it, except where a method says otherwise.
type Guard[T any] struct {
	running bool
	record  T

	config   Config[T]
	op       *task.Operator
	suspects *task.Suspects
	// sighted is what was known of the current record before its handler could change it.
	sighted sighting
	encoded []byte
}

// New adds a guard to an operator that is being set up.
func New[T any](op *task.Operator, config Config[T]) *Guard[T] {
	if config.Describe == nil {
		config.Describe = Describe[T]
	}
	if config.Encode == nil {
		config.Encode = encoderOf[T]()
	}
	if config.Owner == nil {
		config.Owner = &weirpb.Operator{Id: op.ID, Site: op.Site}
	}
	g := &Guard[T]{config: config, op: op, suspects: op.Suspects}
	op.Parts.Guards = append(op.Parts.Guards, g)
	return g
}

// Enter says that the function is about to be called with a record.
func (g *Guard[T]) Enter(record T) { g.record, g.running = record, true }

// EnterRun is Enter for a run of records, in a guard that has a Recall.
func (g *Guard[T]) EnterRun() { g.running = true }

// Leave says that the function has returned.
func (g *Guard[T]) Leave() { g.running = false }

// Depth implements [task.Guard].
func (g *Guard[T]) Depth() int {
	if !g.running {
		return 0
	}
	return int(g.config.Kind)
}

// Blame implements [task.Guard].
func (g *Guard[T]) Blame(err error) error {
	record := g.record
	if g.config.Recall != nil {
		record = g.config.Recall()
	}
	return g.BlameOn(record, err)
}

// BlameOn adds a record to the error that it met. Any goroutine may call it on a pure function's guard.
func (g *Guard[T]) BlameOn(record T, err error) error {
	plain := task.FailureOf(err)
	blamed := &task.Error{
		Kind: plain.Kind, Skip: plain.Skip, Restored: plain.Restored, Owner: g.config.Owner,
		Err: fmt.Errorf("%w\nIt failed on %s", clippedError{err}, g.Describe(record)),
	}
	if !task.BlamesRecord(err) {
		return blamed
	}
	if g.config.Combined {
		return g.blamePart(blamed)
	}
	hash := g.hashOf(record)
	blamed.Skip, blamed.HasStream = g.positionOf(hash), g.config.Stream != nil
	if g.config.Kind != Pure {
		blamed.Suspect = g.suspectOf(hash, err)
	}
	return blamed
}
