package checkpoint

import (
	"context"

	"github.com/weirstream/weir/checkpoint/storage"
)

// List returns every object of a folder, in one try.
func List(ctx context.Context, folder storage.Storage) ([]storage.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	return folder.List(ctx, "")
}

// Names returns the name of every object of a folder, in one try.
func Names(ctx context.Context, folder storage.Storage) ([]string, error) {
	objects, err := List(ctx, folder)
	return NamesOf(objects), err
}

// NamesOf returns the names in a listing.
func NamesOf(objects []storage.Object) []string {
	names := make([]string, len(objects))
	for i, object := range objects {
		names[i] = object.Name
	}
	return names
}

// Delete removes an object from a folder, in one try.
func Delete(ctx context.Context, folder storage.Storage, name string) error {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	return folder.Delete(ctx, name)
}
