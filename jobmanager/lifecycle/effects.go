package lifecycle

import (
	weirpb "github.com/weirstream/weir/api/proto"
)

// An Effect is something for the driver to do: one of the types in this file.
type Effect interface{ effect() }

// Send puts an order on a TaskManager's stream. Orders must keep their order.
type Send struct {
	Session Session
	Order   *weirpb.Order
}

// HangUp ends a TaskManager's stream.
type HangUp struct {
	Session Session
	Reason  string
}

// Write is one etcd transaction: if the stored fence is Expect, store its
// successor and the record. Repeat it until etcd answers, then call
// [Cluster.Written] with the fence that the transaction left or found.
type Write struct {
	Expect Fence
	Name   string
	// Record is nil if the job is to be forgotten.
	Record *weirpb.JobRecord
	// OnlyProgress says that the stored record needs only [ProgressOf] this one.
	OnlyProgress bool
}

// Recorded tells of a [Write] that has taken effect. Before or After may be nil.
type Recorded struct{ Before, After *weirpb.JobRecord }

// Chore is work on storage for the job in Record. Try it until it succeeds or
// cannot, then call [Cluster.Done].
type Chore struct {
	ID     uint64
	Record *weirpb.JobRecord
	Task   Task
}

// Abandon says that the result of a [Chore] is no longer wanted.
type Abandon struct{ ID uint64 }

func (Send) effect()     {}
func (HangUp) effect()   {}
func (Write) effect()    {}
func (Recorded) effect() {}
func (Chore) effect()    {}
func (Abandon) effect()  {}

// A Task is the work of a [Chore]: one of the types below. Names are relative to the run's folder.
type Task interface{ kind() choreKind }

// Audit checks that storage and the record belong together: the run's marker is
// there, and no checkpoint after Newest, nor any of a later run, is marked as completed.
type Audit struct{ Newest uint64 }

// Store writes a manifest. Its result is the file.
type Store struct {
	Name     string
	Manifest *weirpb.Manifest
	// Needs holds its parts and their files, if the workers named them all.
	Needs []*weirpb.File
}

// Mark marks a recorded manifest as completed.
type Mark struct{ Manifest *weirpb.File }

// Collect deletes what is older than Floor and needed by no manifest in Keep.
// It ends with a [collector.LostError] if the newest of those lacks files.
type Collect struct {
	Floor uint64
	Keep  []*weirpb.File
}

// Export writes a checkpoint as a savepoint. Its result is the new manifest.
// Unlike other tasks it gives up soon, since the place may never be writable.
type Export struct {
	Manifest *weirpb.File
	To       *weirpb.Location
}

// Vet checks that a new version can start from a snapshot.
type Vet struct {
	From *weirpb.Deploy_Restore
	Next *weirpb.JobSpec
}

// Purge deletes the folders of these runs of the job.
type Purge struct{ Runs []string }

func (Audit) kind() choreKind   { return auditing }
func (Store) kind() choreKind   { return storing }
func (Mark) kind() choreKind    { return marking }
func (Collect) kind() choreKind { return collecting }
func (Export) kind() choreKind  { return exporting }
func (Vet) kind() choreKind     { return vetting }
func (Purge) kind() choreKind   { return purging }
