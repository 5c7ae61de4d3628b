package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// disk is the local file system. The umask decides who may read what it writes.
type disk struct{}

func (d disk) find(ctx context.Context, pattern string) ([]entry, error) {
	_, err := os.Stat(pattern)
	if err == nil {
		return d.walk(ctx, nil, pattern)
	}
	if !strings.ContainsAny(pattern, globCharacters) {
		return nil, err
	}
	return d.glob(ctx, nil, "/", strings.Split(pattern[1:], "/"))
}

// glob differs from [filepath.Glob] in that it reports a folder that it cannot read, and passes over hidden names.
func (d disk) glob(ctx context.Context, found []entry, path string, pattern []string) ([]entry, error) {
	if len(pattern) == 0 {
		return d.walk(ctx, found, path)
	}
	if !strings.ContainsAny(pattern[0], globCharacters) {
		return d.glob(ctx, found, filepath.Join(path, pattern[0]), pattern[1:])
	}
	children, err := os.ReadDir(path)
	if absent(err) {
		return found, nil
	}
	for i := 0; i < len(children) && err == nil; i++ {
		name := children[i].Name()
		var matches bool
		matches, err = matchName(pattern[0], name)
		if matches {
			found, err = d.glob(ctx, found, filepath.Join(path, name), pattern[1:])
		}
	}
	return found, err
}

// walk appends the file at path, or those below it. It follows links.
func (d disk) walk(ctx context.Context, found []entry, path string) ([]entry, error) {
	info, err := os.Stat(path)
	switch {
	case absent(err):
		if target, err := os.Readlink(path); err == nil {
			return nil, fmt.Errorf("%s is a link to %s, which does not exist", path, target)
		}
		return found, nil
	case err != nil:
		return nil, err
	case info.Mode().IsRegular():
		return append(found, entry{path, stampOf(path, info)}), ctx.Err()
	case !info.IsDir():
		return nil, fmt.Errorf("%s is a pipe, socket or device, which could not be read again after a crash: save its data to a file", path)
	}
	children, err := os.ReadDir(path)
	if absent(err) {
		return found, nil
	}
	for i := 0; i < len(children) && err == nil; i++ {
		if name := children[i].Name(); !leftOut(name) {
			found, err = d.walk(ctx, found, filepath.Join(path, name))
		}
	}
	return found, err
}

func absent(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) }

func (disk) stat(_ context.Context, name string) (entry, error) {
	info, err := os.Stat(name)
	if err != nil {
		return entry{}, err
	}
	return entry{name, stampOf(name, info)}, nil
}

func (disk) open(_ context.Context, file entry, offset int64) (io.ReadCloser, error) {
	return openSection(file, offset)
}

func (disk) openRandom(_ context.Context, file entry) (randomFile, error) {
	return openSection(file, 0)
}

func openSection(file entry, offset int64) (*section, error) {
	f, err := os.Open(file.name)
	if err != nil {
		return nil, err
	}
	if info, err := f.Stat(); err != nil || !stampOf(file.name, info).sameWriting(file.stamp) {
		return nil, errors.Join(cmp.Or(err, errChanged), f.Close())
	}
	return &section{f, offset, file.stamp.Size}, nil
}

// section reads a file up to the size that it was listed with.
type section struct {
	file         *os.File
	offset, size int64
}

func (s *section) Read(p []byte) (int, error) {
	if s.offset >= s.size {
		return 0, io.EOF
	}
	n, err := s.ReadAt(p[:min(int64(len(p)), s.size-s.offset)], s.offset)
	s.offset += int64(n)
	return n, err
}

func (s *section) ReadAt(p []byte, offset int64) (int, error) {
	n, err := s.file.ReadAt(p, offset)
	if err == io.EOF {
		err = errChanged
	}
	return n, err
}

func (*section) readAhead() int { return 16 << 10 }

func (s *section) Close() error { return s.file.Close() }

func (disk) names(_ context.Context, folder, prefix string) (names []string, err error) {
	children, err := os.ReadDir(folder)
	if absent(err) {
		return nil, nil
	}
	for _, child := range children {
		if strings.HasPrefix(child.Name(), prefix) {
			names = append(names, child.Name())
		}
	}
	return names, err
}
