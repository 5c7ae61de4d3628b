package state

import (
	"context"
	"sync/atomic"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/copies"
)

// Backend saves and restores a table.
type Backend interface {
	// Restore fills the table from a snapshot. It is called once, after all states are declared. The zero Source
	// stands for empty state. Restore converts values to their declared schemas, and drops the stored states that
	// are not declared.
	Restore(ctx context.Context, from Source) error
	// Freeze captures the table for a checkpoint. No key may be selected. Every earlier capture must have been
	// uploaded, and its checkpoint must be complete, before this one is uploaded. If the barrier before this
	// one was followed, the snapshot also has the changes since then.
	Freeze(barrier *weirpb.Barrier) (Frozen, error)
	// MoveTo has a follower's backend serve the table that has taken over from its own, as part of an attempt.
	// It keeps its Dir and its Memory. An upload may be under way.
	MoveTo(t *Table, env Env)
	// Close frees what the backend holds. Any upload must have returned.
	Close() error
}

// Frozen is the state at a barrier.
type Frozen interface {
	// Upload stores the state, and returns its description and the number of bytes that it added to storage. It is
	// called once, on any goroutine, and retries until ctx ends.
	Upload(ctx context.Context) (snapshot *weirpb.KeyedSnapshot, uploaded int64, err error)
}

// Env is what a backend has to work with.
type Env struct {
	Copies *copies.Cache
	// Name is unique to the operator and subtask, and safe as the last part of an object's name.
	Name    string
	Attempt uint32
	// Dir is scratch space for this backend alone, on the file system of Copies.
	Dir string
	// Memory is this backend's share, in bytes.
	Memory int64
	Log    *zap.Logger
}

// Source is a snapshot of one operator to restore.
type Source struct {
	// Operator is from the snapshot's own plan.
	Operator *weirpb.Operator
	// Snapshots holds the keyed state of each of the operator's old subtasks.
	Snapshots []*weirpb.KeyedSnapshot
	Copies    *copies.Cache
	// Dropped names states to start empty, although they are stored.
	Dropped []string
	// SameRun says that later checkpoints may refer to the snapshot's files.
	SameRun bool
	// RewindTo, unless nil, is the time that later watermarks go back to. Wall-clock TTLs then go by the wall clock again.
	RewindTo *int64
	// Loaded, unless nil, counts the bytes of the entries that a restore has read.
	Loaded *atomic.Int64
	// Puts is as in [scan.Query].
	Puts *int
}
