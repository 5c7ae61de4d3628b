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

// Recorded reports a [Write] that has taken effect. Before is nil for a new job, and After for a deleted
// one.
type Recorded struct{ Before, After *weirpb.JobRecord }

// A Chore is a piece of work on checkpoint storage, such as writing a manifest, for the job in Record.
// Storage can be slow, so the driver does each chore in the background. It retries until the chore
// succeeds or fails for good, and then calls [Cluster.Done].
type Chore struct {
	ID     uint64
	Record *weirpb.JobRecord
	Work   Work
}

// Abandon says that the result of a [Chore] is no longer wanted.
type Abandon struct{ ID uint64 }

func (Send) effect()     {}
func (HangUp) effect()   {}
func (Write) effect()    {}
func (Recorded) effect() {}
func (Chore) effect()    {}
func (Abandon) effect()  {}

// Work is what a [Chore] does: one of the types below. File names are relative to the run's folder.
type Work interface{ kind() choreKind }

// Audit checks that storage agrees with the job's record. The run's marker must be there, and storage must
// have no completed checkpoint that is later than Newest or belongs to a later run.
type Audit struct{ Newest uint64 }

// Store writes a manifest. Its result is the file.
type Store struct {
	Name     string
	Manifest *weirpb.Manifest
	// Needs lists the manifest's parts and their files. It is nil unless the workers named them all.
	Needs []*weirpb.File
}

// Mark marks a recorded manifest as completed.
type Mark struct{ Manifest *weirpb.File }

// Collect deletes the files of checkpoints before Floor that no manifest in Keep needs. It ends with a
// [collector.LostError] if storage lacks files of the newest manifest in Keep.
type Collect struct {
	Floor uint64
	Keep  []*weirpb.File
	// Followers is the name of the followers whose files stay too, as in [checkpoint.WrittenBy].
	Followers string
}

// Export writes a checkpoint as a savepoint. Its result is the new manifest. Unlike other work it gives up
// soon, because the destination may never be writable.
type Export struct {
	Manifest *weirpb.File
	To       *weirpb.Location
}

// Vet checks that a new version can start from a snapshot.
type Vet struct {
	From *weirpb.Deploy_Restore
	Next *weirpb.JobSpec
}

// Purge deletes the folders of these runs of the job, and these of its scheduled savepoints.
type Purge struct{ Runs, Savepoints []string }

// ExportScheduled is [Export] for a scheduled savepoint, which may be written at the same time as a user's.
type ExportScheduled struct{ Export }

// Discard deletes a scheduled savepoint, given its folder in the cluster's storage.
type Discard struct{ Folder string }

func (ExportScheduled) kind() choreKind { return scheduling }
func (Discard) kind() choreKind         { return discarding }
func (Audit) kind() choreKind           { return auditing }
func (Store) kind() choreKind           { return storing }
func (Mark) kind() choreKind            { return marking }
func (Collect) kind() choreKind         { return collecting }
func (Export) kind() choreKind          { return exporting }
func (Vet) kind() choreKind             { return vetting }
func (Purge) kind() choreKind           { return purging }
