package snapshot

import (
	"context"
	"fmt"
	"os"

	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/state/entries"
	"github.com/weirstream/weir/state/scan"
)

const manifestName = "manifest"

// Export writes a checkpoint to a folder as a savepoint, and returns its manifest.
// Keyed state becomes one entry file for each subtask, whatever the backend was.
// Commits are left out, so they must all be finished.
//
// The mark comes last, so an export that is cut short never passes for a
// savepoint. Export tries once, and may be called again.
func Export(ctx context.Context, from storage.Storage, manifest *weirpb.File, to storage.Storage, scratch string) (*weirpb.File, error) {
	r, err := Open(ctx, from, manifest, scratch)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	if done, err := finished(ctx, to, &weirpb.File{Name: manifestName}, r.snap.Manifest); done != nil || err != nil {
		return done, err
	}
	exported := proto.CloneOf(r.snap.Manifest)
	exported.Backend = BackendOf(r.snap)
	for i, part := range r.snap.Parts {
		exported.Parts[i], err = r.exportPart(ctx, part, to, fmt.Sprint("part-", i))
		if err != nil {
			return nil, err
		}
	}
	f, err := checkpoint.WriteManifest(ctx, to, manifestName, exported)
	if err == nil {
		err = checkpoint.MarkCompleted(ctx, to, f)
	}
	if err != nil {
		return nil, err
	}
	return f, nil
}

// exportPart rewrites part in place, and stores it.
func (r *Reader) exportPart(ctx context.Context, part *weirpb.Part, to storage.Storage, name string) (*weirpb.File, error) {
	for i, saved := range part.Operators {
		saved.Commits = nil
		if saved.Keyed == nil {
			continue
		}
		files, err := r.storeEntries(ctx, to, fmt.Sprintf("%s-entries-%d", name, i), func(write func(*entries.Entry) error) error {
			return r.drain(ctx, saved, func(live *scan.Live) error { return write(&live.Entry) })
		})
		if err != nil {
			return nil, err
		}
		saved.Keyed.Format, saved.Keyed.Files, saved.Keyed.Changes = weirpb.KeyedSnapshot_ENTRIES, files, nil
	}
	return checkpoint.WritePart(ctx, to, name, part)
}

// storeEntries stores the entries that fill writes as one file, or as none if there are none.
func (r *Reader) storeEntries(ctx context.Context, to storage.Storage, name string, fill func(write func(*entries.Entry) error) error) ([]*weirpb.File, error) {
	// Storage wants the size first, so the file is written here and then uploaded.
	local, err := os.CreateTemp(r.scratch, "entries-*")
	if err != nil {
		return nil, err
	}
	defer os.Remove(local.Name())
	defer local.Close()
	w := entries.NewWriter(local)
	err = fill(w.Write)
	if err == nil {
		err = w.Finish()
	}
	if err != nil || w.Count() == 0 {
		return nil, err
	}
	f, err := storeFile(ctx, to, name, local.Name())
	return []*weirpb.File{f}, err
}
