package snapshot

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/copies"
	"github.com/weirstream/weir/checkpoint/storage"
)

const (
	editVersion = 1
	editName    = "edit"
)

// An Edit is a set of changes, encoded and sorted. It can be applied to any snapshot that declares the changed
// states as the snapshot of its [Draft] did, on either backend and at any parallelism.
type Edit struct {
	stored *weirpb.Edit
	// paths has the local entry file of each patch, or the empty string if the patch has none.
	paths []string
}

// Erases reports whether the edit was made with [Draft.Erase].
func (e *Edit) Erases() bool { return len(e.stored.ErasedGroups) > 0 }

// Store writes the edit to a folder, for [Reader.LoadEdit]. It tries once.
func (e *Edit) Store(ctx context.Context, to storage.Storage) (_ *weirpb.File, err error) {
	for i, path := range e.paths {
		if path == "" {
			continue
		}
		e.stored.Patches[i].Entries, err = storeFile(ctx, to, fmt.Sprint("entries-", i), path)
		if err != nil {
			return nil, err
		}
	}
	data, err := proto.Marshal(e.stored)
	if err != nil {
		return nil, err
	}
	return checkpoint.WriteObject(ctx, to, editName, data)
}

func storeFile(ctx context.Context, to storage.Storage, name, path string) (*weirpb.File, error) {
	local, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer local.Close()
	info, err := local.Stat()
	if err != nil {
		return nil, err
	}
	return checkpoint.WriteFile(ctx, to, name, io.NewSectionReader(local, 0, info.Size()), info.Size())
}

// LoadEdit copies a stored edit to the reader's scratch folder. It tries once.
func (r *Reader) LoadEdit(ctx context.Context, from storage.Storage, f *weirpb.File) (*Edit, error) {
	data, err := checkpoint.ReadObject(ctx, from, f)
	if err != nil {
		return nil, err
	}
	e := &Edit{stored: &weirpb.Edit{}}
	if err := proto.Unmarshal(data, e.stored); err != nil {
		return nil, damaged(f, err)
	}
	if e.stored.Version != editVersion {
		return nil, damaged(f, fmt.Errorf("has format %d, and this release reads %d: use the cluster's release of Weir", e.stored.Version, editVersion))
	}
	e.paths = make([]string, len(e.stored.Patches))
	for i, p := range e.stored.Patches {
		if p.Entries == nil {
			continue
		}
		e.paths[i] = filepath.Join(r.scratch, fmt.Sprint("edit-", i))
		if err := copies.Download(ctx, from, p.Entries, e.paths[i], 0o600); err != nil {
			return nil, err
		}
	}
	return e, nil
}
