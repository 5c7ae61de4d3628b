package leftovers

import (
	"context"
	"errors"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
)

// timeout limits the reading of a checkpoint, and the removal of what its run has left.
const timeout = 30 * time.Second

// Of returns what the run that took a checkpoint may have left in its sinks' folders.
func Of(ctx context.Context, folder storage.Storage, manifest *weirpb.File) (all []*weirpb.Leftovers, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	snap, err := checkpoint.ReadSnapshot(ctx, folder, manifest)
	if err != nil {
		return nil, err
	}
	for _, operator := range snap.Plan.Operators {
		if _, subtasks := snap.Operator(operator.Id); len(subtasks) > 0 && subtasks[0].GetOutputFolder() != "" {
			all = append(all, &weirpb.Leftovers{Folder: subtasks[0].OutputFolder, Operator: operator.Id, Runs: []string{snap.Manifest.Run}})
		}
	}
	return all, nil
}

// OpenFilesState is the list state in which a sink notes the hidden files whose records are in no commit yet.
const OpenFilesState = "open-files"

// OpenFiles counts the files that sinks had open at a checkpoint. To remove them is to lose output.
func OpenFiles(snap *checkpoint.Snapshot) (count int) {
	for _, part := range snap.Parts {
		for _, operator := range part.Operators {
			for _, state := range operator.States {
				if operator.OutputFolder != "" && state.Name == OpenFilesState {
					count += len(state.Items)
				}
			}
		}
	}
	return count
}

// Discard removes all that [Of] returns. It is for a run on this machine whose checkpoints are about to be thrown away.
func Discard(folder storage.Storage, manifest *weirpb.File) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	all, err := Of(ctx, folder, manifest)
	for _, left := range all {
		err = errors.Join(err, RemoveAll(ctx, left))
	}
	return err
}
