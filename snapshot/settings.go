package snapshot

import (
	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
)

// BackendOf returns the backend of the job that took a snapshot, or zero if that
// is not known. The first release did not store it, but the files of its
// checkpoints show whether it was Pebble.
func BackendOf(snap *checkpoint.Snapshot) weirpb.Backend {
	for _, part := range snap.Parts {
		for _, saved := range part.GetOperators() {
			if saved.GetKeyed().GetFormat() == weirpb.KeyedSnapshot_PEBBLE {
				return weirpb.Backend_PEBBLE
			}
		}
	}
	return snap.Manifest.Backend
}
