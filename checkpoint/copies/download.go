package copies

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/zeebo/xxh3"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
)

// Download copies f from storage to a local path, in one try, and makes the folder if need be.
// The file appears at path only once it is whole and verified.
//
// Download does not sync the file, which would slow every restore, and so does not use renameio, which always syncs.
// After the machine has restarted, check the file with [Matches] before using it.
func Download(ctx context.Context, from storage.Storage, f *weirpb.File, path string, mode fs.FileMode) error {
	r, err := checkpoint.OpenFile(ctx, from, f)
	if err != nil {
		return err
	}
	defer r.Close()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	// The name starts as the copy's does, so that [Cache.Prune] removes what a crash leaves behind.
	partial, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-*")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	_, err = copyFile(partial, r, f)
	if err := cmp.Or(err, partial.Chmod(mode), partial.Close()); err != nil {
		return err
	}
	return os.Rename(partial.Name(), path)
}

// Matches reports whether the local file at path has the size and checksum of f.
func Matches(path string, f *weirpb.File) bool {
	local, err := os.Open(path)
	if err != nil {
		return false
	}
	defer local.Close()
	sum, want := sha256.New(), f.Sha256
	if f.Xxh3 != nil {
		// It finds accidental damage as surely, at a fraction of the cost.
		sum, want = xxh3.New(), binary.BigEndian.AppendUint64(nil, *f.Xxh3)
	}
	size, err := copyFile(sum, local, f)
	return err == nil && size == f.Size && bytes.Equal(sum.Sum(nil), want)
}

// copyFile is [io.Copy] for the contents of f, in larger pieces.
func copyFile(to io.Writer, from io.Reader, f *weirpb.File) (int64, error) {
	const piece = 256 << 10
	// The wrappers hide the methods by which a file would copy in pieces of its own size.
	return io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, min(max(f.Size, 1), piece)))
}
