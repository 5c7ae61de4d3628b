// Package checkpoint reads and writes the files that a snapshot is made of. Its subpackages do the rest:
// coordinator decides when to take a checkpoint, collector deletes old ones, copies keeps large files on the
// local disk, storage reaches folders and buckets, and leftovers removes the hidden files of sinks.
//
// A snapshot is a tree of immutable objects. Each names its children by size and SHA-256, so whoever trusts the
// pointer to the manifest can verify every byte:
//
//	mark → manifest → parts, one for each subtask of each task → state files and staged output
//
// Names are relative to the folder of one run, or of one savepoint, so the
// folder can move. In a run's folder, each object lies under the checkpoint and
// attempt that wrote it, and later checkpoints may refer to it there.
package checkpoint
