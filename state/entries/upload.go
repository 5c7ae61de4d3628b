package entries

import (
	"context"
	"errors"
	"os"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/copies"
)

// Upload has fill write an entry file in the folder scratch, and stores that file under name. If fill writes
// no entry, Upload stores nothing and returns nil. It retries the upload until ctx ends.
func Upload(ctx context.Context, cache *copies.Cache, name, scratch string, fill func(*Writer) error) (*weirpb.File, error) {
	if err := os.MkdirAll(scratch, 0o700); err != nil {
		return nil, err
	}
	f, err := os.CreateTemp(scratch, "entries-*")
	if err != nil {
		return nil, err
	}
	defer os.Remove(f.Name())
	w := NewWriter(f)
	err = fill(w)
	if err == nil {
		err = w.Finish()
	}
	if err := errors.Join(err, f.Close()); err != nil || w.Count() == 0 {
		return nil, err
	}
	return cache.Upload(ctx, name, f.Name())
}
