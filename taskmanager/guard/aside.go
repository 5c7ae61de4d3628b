package guard

import (
	"fmt"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/weirstream/weir/taskmanager/task"
)

// FailedCounter counts the records that an operator has sent to its stream for failures.
const FailedCounter = "failed"

// Catches reports whether a pure function must be called through [Guard.Try], because some record might be set aside.
func (g *Guard[T]) Catches() bool {
	prefix := g.config.Owner.Id + positionMark
	return g.config.Stream != nil || slices.ContainsFunc(g.op.Place.Skip, func(position string) bool { return strings.HasPrefix(position, prefix) })
}

// Try calls a pure function for a record, and reports whether it succeeded. If not, it gives the record up.
func (g *Guard[T]) Try(record T, call func() error) (ok bool) {
	err := task.Protect(call)
	if err != nil {
		g.GiveUp(record, err)
	}
	return err == nil
}

// GiveUp sets aside a record that a pure function has failed on. If it may not, it fails the attempt.
func (g *Guard[T]) GiveUp(record T, err error) {
	if !g.MaySetAside(record, err) {
		g.Enter(record)
		g.op.Fail(err)
	}
	g.SetAside(record, err.Error())
}

// MaySetAside reports whether a record that a pure function has failed on may be set aside. Any goroutine may call it.
func (g *Guard[T]) MaySetAside(record T, err error) bool {
	return task.BlamesRecord(err) && (g.config.Stream != nil || slices.Contains(g.op.Place.Skip, g.positionOf(g.hashOf(record))))
}

// SetAside sends a record to the stream for failures, or to the log if there is none.
func (g *Guard[T]) SetAside(record T, reason string) {
	if g.config.Broadcast && g.op.Place.Index > 0 {
		return
	}
	if !g.config.Routine {
		g.suspects.NoteSetAside(func() string { return fmt.Sprintf("operator %q, %s: %s", g.op.ID, g.Describe(record), clip(reason)) })
	}
	if g.config.Stream == nil {
		g.op.Counter("skipped", false).Add(1)
		g.op.Logger().Warn("skipped a record as told", zap.String("what", g.Describe(record)), zap.String("reason", clip(reason)))
		return
	}
	g.op.Counter(FailedCounter, false).Add(1)
	g.config.Stream(record, reason)
}
