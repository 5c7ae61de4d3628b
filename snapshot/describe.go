package snapshot

import (
	"context"
	"errors"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
)

// ErrNoSavepoint says that a folder is missing, or holds no complete savepoint.
var ErrNoSavepoint = errors.New("no savepoint is there")

// Describe fills in the size of the savepoint in a folder, and when it was taken.
func Describe(ctx context.Context, folder storage.Storage, status *weirpb.SavepointStatus) error {
	err := describe(ctx, folder, status)
	if err == nil {
		return nil
	}
	// A savepoint loses its mark first when it is deleted. So if it was deleted meanwhile, that shows now.
	if names, listErr := checkpoint.Names(ctx, folder); listErr == nil && !slices.Contains(names, checkpoint.MarkName(nil)) {
		return ErrNoSavepoint
	}
	return err
}

func describe(ctx context.Context, folder storage.Storage, status *weirpb.SavepointStatus) error {
	objects, err := checkpoint.List(ctx, folder)
	if err != nil {
		return err
	}
	for _, object := range objects {
		status.Bytes += object.Size
	}
	_, file, err := checkpoint.Find(ctx, folder, "")
	if err != nil {
		return err
	}
	manifest, err := checkpoint.ReadManifest(ctx, folder, file)
	if err == nil {
		status.Taken = manifest.Taken
	}
	return err
}
