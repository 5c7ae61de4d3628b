package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"
)

// State is private to its owner and, if the umask allows, the owner's group.
const (
	fileMode   = 0o660
	folderMode = 0o770
)

// Dir returns the storage in a folder, which is created when first written to.
//
// An object is written under a temporary name that starts with a dot, in the
// folder that it is meant for. List shows such files, so that what a crash
// leaves behind is collected with the rest of its checkpoint.
func Dir(path string) Storage { return dir(filepath.Clean(path)) }

type dir string

func (d dir) path(name string) string { return filepath.Join(string(d), filepath.FromSlash(name)) }

func (d dir) Put(ctx context.Context, name string, r io.Reader, size int64) error {
	if err := checkName(name); err != nil {
		return err
	}
	f, err := createTemporary(d.path(name))
	if err != nil {
		return fmt.Errorf("write %s: %w", name, err)
	}
	_, err = io.Copy(writeBehind(f.File), &exactReader{ctx, r, size})
	if err == nil {
		err = f.CloseAtomicallyReplace()
	}
	if err != nil {
		_ = f.Cleanup()
		d.removeEmptyFolders(name)
		return fmt.Errorf("write %s: %w", name, err)
	}
	return d.syncFolders(name)
}

// createTemporary makes the file that will be renamed to target. It tries again if a Delete removes the folder meanwhile.
func createTemporary(target string) (f *renameio.PendingFile, err error) {
	folder := filepath.Dir(target)
	for range 100 {
		err = makeFolder(folder)
		if err == nil {
			f, err = renameio.NewPendingFile(target, renameio.WithTempDir(folder), renameio.WithPermissions(fileMode))
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return f, err
}

// makeFolder is os.MkdirAll, but makes each new folder durable.
func makeFolder(folder string) error {
	parent := filepath.Dir(folder)
	if _, err := os.Stat(folder); !errors.Is(err, fs.ErrNotExist) || parent == folder {
		return err
	}
	if err := makeFolder(parent); err != nil {
		return err
	}
	if err := os.Mkdir(folder, folderMode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncFolder(parent)
}

// syncFolders makes the whole path to name durable: another writer may have
// made a folder on it and not yet synced that.
func (d dir) syncFolders(name string) error {
	for name != "." {
		name = path.Dir(name)
		if err := syncFolder(d.path(name)); err != nil {
			return err
		}
	}
	return nil
}

func syncFolder(folder string) error {
	f, err := os.Open(folder)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

func (d dir) Get(_ context.Context, name string) (io.ReadCloser, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	f, err := os.Open(d.path(name))
	if absent(err) {
		return nil, notFound(name)
	}
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (d dir) List(ctx context.Context, prefix string) ([]Object, error) {
	if err := checkPrefix(prefix); err != nil {
		return nil, err
	}
	var objects []Object
	err := fs.WalkDir(os.DirFS(string(d)), path.Dir(prefix), func(name string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil && !entry.IsDir() && strings.HasPrefix(name, prefix) {
			info, err = entry.Info()
		}
		switch {
		case absent(err):
		case err != nil:
			return err
		case info != nil:
			objects = append(objects, Object{Name: name, Size: info.Size(), Modified: info.ModTime()})
		case entry.IsDir() && name != path.Dir(prefix) && !strings.HasPrefix(name, prefix):
			return fs.SkipDir
		}
		return ctx.Err()
	})
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", d, err)
	}
	slices.SortFunc(objects, byName)
	return objects, nil
}

func (d dir) Delete(_ context.Context, name string) error {
	if err := checkName(name); err != nil {
		return err
	}
	if err := os.Remove(d.path(name)); err != nil && !absent(err) {
		return err
	}
	d.removeEmptyFolders(name)
	return nil
}

// removeEmptyFolders removes the folders on the path to name, up to the first that holds something.
func (d dir) removeEmptyFolders(name string) {
	folder := path.Dir(name)
	for folder != "." && syscall.Rmdir(d.path(folder)) == nil {
		folder = path.Dir(folder)
	}
}

func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}
