// Package checkpoint decides when a job's state is saved, and how a snapshot
// lies in storage.
//
// A snapshot is a tree of immutable objects. Each names its children by size
// and SHA-256, so one trusted pointer to the manifest vouches for every byte:
//
//	completed → manifest → parts, one for each subtask of each task → state files and staged output
//
// Names are relative to the folder of one run, or of one savepoint, so the
// folder can move. In a run's folder, each object lies under the checkpoint and
// attempt that wrote it, and later checkpoints may refer to it there.
package checkpoint
