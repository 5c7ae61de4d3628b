package guard

import (
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/taskmanager/task"
)

// sighting is a record's hash, and its occurrence if a suspect has that hash. The zero value says that the record was not hashed.
type sighting struct{ hash, occurrence uint64 }

// Handler returns a function that calls handle, unless it diverts the record. An error fails the attempt.
// The function also keeps a timestamp that handle sets from reaching its caller.
func (g *Guard[T]) Handler(handle func(T) error) func(T) {
	op, clock, suspects := g.op, g.op.Clock, g.suspects
	return func(record T) {
		if suspects.Any() && g.Diverts(record) {
			return
		}
		stamp := clock.Record
		g.Enter(record)
		if err := handle(record); err != nil {
			op.Fail(err)
		}
		g.running, clock.Record = false, stamp
	}
}

// Diverts sets a record aside if it is a suspect that may be, and reports whether it did.
// While the operator has suspects, it must be called once for each record, before the handler.
func (g *Guard[T]) Diverts(record T) bool {
	g.sighted = sighting{}
	if g.config.Combined || g.config.Group != nil && !g.suspects.AnyIn(g.config.Group()) {
		return false
	}
	g.encoded = g.encode(g.encoded[:0], record)
	hash := xxh3.Hash(g.encoded)
	occurrence, matches := g.suspects.Sight(hash)
	g.sighted = sighting{hash, occurrence}
	for _, suspect := range matches {
		if g.config.Stream != nil || slices.Contains(g.op.Place.Skip, suspect.Position) {
			g.SetAside(record, suspect.Reason)
			// Otherwise a job that fails more often than it takes checkpoints would never get on.
			g.op.AskForCheckpoint()
			return true
		}
	}
	return false
}

// suspectOf names the current record, which has the given hash as the handler has left it.
func (g *Guard[T]) suspectOf(hash uint64, err error) *weirpb.Suspect {
	suspect := &weirpb.Suspect{Operator: g.op.ID, Hash: hash, Position: g.positionOf(hash), Reason: clip(err.Error())}
	if g.suspects.Any() && g.sighted != (sighting{}) {
		suspect.Hash, suspect.Occurrence = g.sighted.hash, g.sighted.occurrence
	}
	switch {
	case g.config.Group != nil:
		suspect.KeyGroup = new(uint32(g.config.Group()))
	case !g.config.Broadcast && suspect.Occurrence > 0:
		suspect.Subtask, suspect.Parallelism = uint32(g.op.Place.Index), uint32(g.op.Place.Parallelism)
	}
	return suspect
}

// blamePart asks for an attempt that does not combine. If this is such an attempt, the part has come from a checkpoint.
func (g *Guard[T]) blamePart(blamed *task.Error) error {
	if !g.suspects.ForbidCombining(g.op.ID) {
		blamed.Suspect = &weirpb.Suspect{Operator: g.op.ID, KeyGroup: new(uint32(g.config.Group())), Combined: true}
		blamed.Err = fmt.Errorf("%w\nThe next attempt takes them one at a time", blamed.Err)
		return blamed
	}
	blamed.Restored = true
	blamed.Err = fmt.Errorf("%w\nThe checkpoint has only their accumulator, so none of them can be skipped without the others. "+
		"Change the function that merges accumulators so that it takes this one, and `weir upgrade` the job", blamed.Err)
	return blamed
}
