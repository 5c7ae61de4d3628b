package snapshot

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
)

// Copy stores the files of a snapshot in another folder, under the same names,
// and verifies each on the way. The mark comes last, so a copy that is cut short
// never passes for a snapshot. Copy tries once, and may be called again.
func Copy(ctx context.Context, from storage.Storage, manifest *weirpb.File, to storage.Storage) error {
	snap, err := readChecked(ctx, from, manifest)
	if err != nil {
		return err
	}
	if done, err := finished(ctx, to, manifest, snap.Manifest); done != nil || err != nil {
		return err
	}
	if err := copyFiles(ctx, from, slices.Concat(dataFiles(snap), snap.Manifest.Parts, []*weirpb.File{manifest}), to); err != nil {
		return err
	}
	return checkpoint.MarkCompleted(ctx, to, manifest)
}

func copyFiles(ctx context.Context, from storage.Storage, files []*weirpb.File, to storage.Storage) error {
	return eachFile(ctx, from, files, func(ctx context.Context, f *weirpb.File, r io.Reader) error {
		_, err := checkpoint.WriteFile(ctx, to, f.Name, r, f.Size)
		return err
	})
}

// finished returns the manifest that an earlier try has already marked as complete at the same place, or nil.
// It fails if the mark there belongs to another snapshot, since writing would destroy that one.
func finished(ctx context.Context, s storage.Storage, at *weirpb.File, want *weirpb.Manifest) (*weirpb.File, error) {
	mark := checkpoint.MarkName(at)
	objects, err := s.List(ctx, mark)
	if err != nil || !slices.ContainsFunc(objects, func(o storage.Object) bool { return o.Name == mark }) {
		return nil, err
	}
	folder := path.Dir(mark)
	if folder == "." {
		folder = ""
	}
	_, f, err := checkpoint.Find(ctx, s, folder)
	if err != nil {
		return nil, err
	}
	m, err := checkpoint.ReadManifest(ctx, s, f)
	if err != nil {
		return nil, err
	}
	if m.Run != want.Run || m.GetBarrier().GetCheckpoint() != want.GetBarrier().GetCheckpoint() {
		return nil, fmt.Errorf("the folder already holds another snapshot, of job %q: name an empty one", m.Job)
	}
	return f, nil
}
