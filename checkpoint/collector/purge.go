package collector

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
)

// deleters is how many objects are deleted at once.
const deleters = 8

// Purge deletes every object of a folder.
func Purge(ctx context.Context, folder storage.Storage) error {
	names, err := checkpoint.Names(ctx, folder)
	if err != nil {
		return err
	}
	return remove(ctx, folder, names)
}

// PurgeUnfinished deletes what there is of a savepoint, unless it is marked as completed.
func PurgeUnfinished(ctx context.Context, folder storage.Storage) error {
	names, err := checkpoint.Names(ctx, folder)
	if err != nil || slices.Contains(names, checkpoint.MarkName(nil)) {
		return err
	}
	return remove(ctx, folder, names)
}

// remove deletes the marks first, so that a half-deleted snapshot is never taken for a complete one.
func remove(ctx context.Context, folder storage.Storage, names []string) error {
	for _, marks := range []bool{true, false} {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(deleters)
		for _, name := range names {
			if checkpoint.IsMark(name) == marks {
				group.Go(func() error { return checkpoint.Delete(ctx, folder, name) })
			}
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}
