package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
)

// store is the local file system or a bucket. Its names are absolute paths or
// s3:// URLs, and its errors match [fs.ErrNotExist] only if a file is absent for certain.
type store interface {
	// find returns the files that a file, folder or glob stands for, but for hidden ones.
	find(ctx context.Context, pattern string) ([]entry, error)
	stat(ctx context.Context, name string) (entry, error)
	// open reads a file from an offset on. It fails with errChanged if the file has another stamp.
	open(ctx context.Context, file entry, offset int64) (io.ReadCloser, error)
	// openRandom opens a file for reads at any offset within its size. It or they fail with errChanged if the file has another stamp.
	openRandom(ctx context.Context, file entry) (randomFile, error)
	// names returns the names in a folder that start with prefix.
	names(ctx context.Context, folder, prefix string) ([]string, error)

	// draft returns the local path at which to write a file that is to be kept as name.
	draft(name, scratch string) string
	// keeper returns the call that makes a draft's contents durable as a pending file. It may be tried again after a retryable error.
	keeper(draft string, file pendingFile) func(context.Context) error
	// savePiece makes the bytes of a draft between two offsets durable, as the piece of that name. A local draft is its own only piece.
	savePiece(ctx context.Context, draft, piece string, from, to int64) error
	// pieces returns the stamps of a draft's pieces, by their names.
	pieces(ctx context.Context, firstPiece string) (map[string]Stamp, error)
	// prepare checks a pending file, and returns the call that gives it its name. However often and in however many
	// processes that call is made, the file appears once. If the file is no longer pending, the error is ErrNotExist or a spentError.
	prepare(ctx context.Context, file pendingFile) (publish func(context.Context) error, err error)
	// syncFolders makes the names in the folders durable.
	syncFolders(folders map[string]bool) error
	// folderStamp returns what tells a folder from one of the same path on another disk.
	folderStamp(folder string) (Stamp, error)
	// touch durably makes an empty file, and its folder if need be.
	touch(ctx context.Context, name string) error
	// remove removes a file, if it is there.
	remove(ctx context.Context, name string) error
}

// entry is a file as a listing saw it.
type entry struct {
	name  string
	stamp Stamp
}

const s3Scheme = "s3://"

// storeOf returns the store that holds a path, and the path's name there, without touching it.
func storeOf(path string) (store, string, error) {
	path = strings.TrimPrefix(path, "file://")
	switch scheme, _, isURL := strings.Cut(path, "://"); {
	case path == "":
		return nil, "", errors.New("the path is empty: name a file, a folder or s3://bucket/folder")
	case strings.HasPrefix(path, s3Scheme):
		b, err := openBucket(path)
		return b, strings.TrimRight(path, "/"), err
	case isURL:
		return nil, "", fmt.Errorf("%s:// is not supported: use a local path or s3://bucket/folder", scheme)
	}
	name, err := filepath.Abs(path)
	return disk{}, name, err
}
