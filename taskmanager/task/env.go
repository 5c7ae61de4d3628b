package task

import (
	"time"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/copies"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/state"
)

// Graph is a job that is ready to run.
type Graph struct {
	Plan *plan.Plan
	// SetUp runs the set-up functions of one task's operators. It calls add for each operator, after the one that feeds it.
	SetUp func(task *plan.Task, add func(id string) *Operator)
}

// Env is what the tasks of one attempt share within a process. Operators do not see it.
type Env struct {
	Graph       *Graph
	Job, Run    string
	Attempt     uint32
	Parallelism int
	// OnTrial says that this is a new version of the job, which has not yet taken a checkpoint.
	OnTrial bool

	Storage storage.Storage
	Copies  *copies.Cache
	Restore Restore
	// Followers may hold the keyed state of that snapshot already. The key is [Task.Name].
	Followers map[string]*Follower

	NewBackend func(*state.Table, state.Env) state.Backend
	// Memory is the budget of each backend, in bytes.
	Memory     int64
	ScratchDir string
	// CopiesDir is where Copies keeps its files.
	CopiesDir  string
	SecretsDir string
	// Skip holds the positions of records that the user has given up.
	Skip []string
	// Suspects are the records that earlier attempts have failed on.
	Suspects []*weirpb.Suspect

	// Now is the clock that wall timers and TTLs follow.
	Now func() time.Time
	// TrustsTimestamps lets timestamps move the watermark however far they are ahead of that clock.
	TrustsTimestamps bool

	Log      *zap.Logger
	Troubles *retry.Troubles
	// Report takes each task's own events, from any goroutine.
	Report func(*Task, *weirpb.Event)
}

// Restore is the snapshot that an attempt starts from. The zero value is none.
type Restore struct {
	// Snapshot loses its parts once every task has restored and opened.
	Snapshot *checkpoint.Snapshot
	Copies   *copies.Cache
	// SameRun says that the snapshot is a checkpoint of this run, whose files later checkpoints may share.
	SameRun bool
	// RolledBack says that the run has later checkpoints than this one, which a rollback goes behind.
	RolledBack bool
	// Committed says that the snapshot's commits are known to be finished.
	Committed bool
	// Dropped names the states to leave out, as "operator/state".
	Dropped []string
	// RewindTo, unless nil, is the time that later watermarks go back to.
	RewindTo *int64
}

// kind returns the kind of the barrier that took the snapshot.
func (r Restore) kind() weirpb.Barrier_Kind {
	if r.Snapshot == nil {
		return weirpb.Barrier_KIND_UNSPECIFIED
	}
	return r.Snapshot.Manifest.GetBarrier().GetKind()
}

// runHasEnded reports whether only the run's last commits are left to do.
func (r Restore) runHasEnded() bool { return r.SameRun && r.kind() == weirpb.Barrier_FINAL }
