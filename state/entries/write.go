package entries

import (
	"context"
	"errors"
	"os"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
)

// Write uploads, as the entry file name, what fill writes. If that is nothing,
// it uploads nothing and returns nil. It retries the upload until ctx ends.
func Write(ctx context.Context, copies *checkpoint.Copies, name, scratch string, fill func(*checkpoint.EntryWriter) error) (*weirpb.File, error) {
	if err := os.MkdirAll(scratch, 0o700); err != nil {
		return nil, err
	}
	f, err := os.CreateTemp(scratch, "entries-*")
	if err != nil {
		return nil, err
	}
	defer os.Remove(f.Name())
	w := checkpoint.NewEntryWriter(f)
	if err = fill(w); err == nil {
		err = w.Finish()
	}
	if err := errors.Join(err, f.Close()); err != nil || w.Count() == 0 {
		return nil, err
	}
	return copies.Upload(ctx, name, f.Name())
}
