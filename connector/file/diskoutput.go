package file

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/weirstream/weir/stream"
)

func (disk) draft(name, _ string) string { return name }

// keeper's errors must not be retried: a second fsync can succeed though the data is gone.
func (disk) keeper(_ string, file pendingFile) func(context.Context) error {
	return func(context.Context) error { return syncPath(file.pending) }
}

func (disk) savePiece(_ context.Context, draft, _ string, _, _ int64) error { return syncPath(draft) }

func (d disk) pieces(ctx context.Context, firstPiece string) (map[string]Stamp, error) {
	found, err := d.stat(ctx, firstPiece)
	return map[string]Stamp{firstPiece: found.stamp}, err
}

func (disk) prepare(_ context.Context, file pendingFile) (func(context.Context) error, error) {
	info, err := os.Stat(file.pending)
	if err == nil {
		err = file.checkSize(info.Size())
	}
	if err == nil {
		err = os.MkdirAll(filepath.Dir(file.name), 0o777)
		if errors.Is(err, fs.ErrNotExist) {
			err = folderTaken(file)
		}
	}
	if err != nil {
		return nil, err
	}
	return func(context.Context) error {
		if err := os.Rename(file.pending, file.name); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if _, err := os.Stat(file.pending); !errors.Is(err, fs.ErrNotExist) {
			return folderTaken(file)
		}
		return nil // Another process has made the same commit.
	}, nil
}

// folderTaken is the error for a folder that a reader has removed because it was still empty.
func folderTaken(file pendingFile) error {
	return stream.Retryable(fmt.Errorf("the folder of %s was removed while the file was being committed", file.name))
}

// syncFolders passes over a folder that a reader has taken away.
func (disk) syncFolders(folders map[string]bool) error {
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	for folder := range folders {
		group.Go(func() error {
			if err := syncPath(folder); !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			return nil
		})
	}
	return group.Wait()
}

func (d disk) folderStamp(folder string) (Stamp, error) {
	found, err := d.stat(context.Background(), folder)
	return Stamp{Inode: found.stamp.Inode, Born: found.stamp.Born}, err
}

func (disk) touch(_ context.Context, name string) error {
	if err := makeFolder(filepath.Dir(name)); err != nil {
		return err
	}
	if err := os.WriteFile(name, nil, 0o666); err != nil {
		return err
	}
	return syncPath(filepath.Dir(name))
}

func (disk) remove(_ context.Context, name string) error {
	if err := os.Remove(name); !absent(err) {
		return err
	}
	return nil
}

// makeFolder is [os.MkdirAll], but makes each new folder durable.
func makeFolder(folder string) error {
	if _, err := os.Stat(folder); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeFolder(filepath.Dir(folder)); err != nil {
		return err
	}
	if err := os.Mkdir(folder, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncPath(filepath.Dir(folder))
}

func syncPath(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
