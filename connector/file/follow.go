package file

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/weirstream/weir/stream"
)

// maxFollowed bounds the files that a source holds open.
const maxFollowed = 4096

func checkFollowable(found []entry) error {
	if len(found) > maxFollowed {
		return stream.Fatal(fmt.Errorf("%d files are more than the %d that can be followed: narrow the path, or use Watch", len(found), maxFollowed))
	}
	byInode := map[uint64]string{}
	for _, file := range found {
		if other, ok := byInode[file.stamp.Inode]; ok {
			a, errA := os.Stat(other)
			b, errB := os.Stat(file.name)
			if errA == nil && errB == nil && a.Sys().(*syscall.Stat_t).Dev != b.Sys().(*syscall.Stat_t).Dev {
				return stream.Fatal(fmt.Errorf("%s and %s are on different file systems: follow each with a source of its own", other, file.name))
			}
		}
		byInode[file.stamp.Inode] = file.name
	}
	return nil
}

// follow reads a file as it grows, until it is deleted or has left the source's path.
func (p *pass[T]) follow(ctx context.Context, name string) error {
	f, err := p.openFollowed(name)
	if err != nil {
		return p.conclude(err)
	}
	defer f.Close()
	deleted, grew := false, time.Now()
	var size int64
	wait := func() error {
		info, err := f.Stat()
		if err != nil {
			return err
		}
		// One more read follows any change of size, so that nothing is left when the file is closed.
		if p.at.Stamp = stampOf(info); info.Size() != size {
			size, grew = info.Size(), time.Now()
			return nil
		}
		seen := p.sighting(name)
		if p.at.Path = seen.name; info.Sys().(*syscall.Stat_t).Nlink == 0 {
			deleted = true
			return io.EOF
		}
		if !seen.missed.IsZero() && min(time.Since(seen.missed), time.Since(grew)) > p.retire {
			return io.EOF
		}
		return errors.Join(p.out.CaughtUp(), sleep(ctx, p.every))
	}
	p.open = func(offset int64) (io.ReadCloser, error) {
		info, err := f.Stat()
		if err != nil {
			return nil, err
		}
		if p.at.Stamp = stampOf(info); info.Size() < offset {
			return nil, errMismatch
		}
		return io.NopCloser(&tailReader{file: f, offset: offset, wait: wait}), nil
	}
	if err = p.readOrRewind(ctx); err == nil && deleted {
		p.at = p.at.rewound() // the next file with this inode is another
	}
	return p.conclude(err)
}

func (l *lister) sighting(name string) sighting {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.seen[name]
}

// openFollowed opens a file where it was last seen, or under whatever name it has in that folder by now.
func (p *pass[T]) openFollowed(name string) (*os.File, error) {
	if seen := p.sighting(name); seen.name != "" {
		p.at.Path = seen.name
	}
	if f, err := openInode(p.at.Path, p.at.Stamp.Inode); !errors.Is(err, fs.ErrNotExist) {
		return f, err
	}
	folder := filepath.Dir(p.at.Path)
	children, err := os.ReadDir(folder)
	for _, child := range children {
		if info, err := child.Info(); err == nil && info.Mode().IsRegular() && stampOf(info).Inode == p.at.Stamp.Inode {
			return openInode(filepath.Join(folder, child.Name()), p.at.Stamp.Inode)
		}
	}
	return nil, cmp.Or(err, fs.ErrNotExist)
}

func openInode(path string, inode uint64) (*os.File, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err == nil && stampOf(info).Inode == inode {
		return f, nil
	}
	return nil, errors.Join(cmp.Or(err, fs.ErrNotExist), f.Close())
}

// tailReader reads a growing file. At its end it calls wait, whose error it returns.
type tailReader struct {
	file   *os.File
	offset int64
	wait   func() error
	// last holds the bytes before offset. They are checked with each read, since
	// the file may have been truncated and have grown again.
	last []byte
}

func (t *tailReader) Read(p []byte) (int, error) {
	for {
		n, err := t.file.ReadAt(p, t.offset)
		if err != nil && err != io.EOF {
			return 0, err
		}
		var block [tailBytes]byte
		before := block[:len(t.last)]
		if _, err := t.file.ReadAt(before, t.offset-int64(len(before))); err != nil && err != io.EOF {
			return 0, err
		} else if err != nil || !bytes.Equal(before, t.last) {
			return 0, errMismatch
		}
		if n > 0 {
			t.offset += int64(n)
			t.last = append(t.last[:0], p[max(n-tailBytes, 0):n]...)
			return n, nil
		}
		if err := t.wait(); err != nil {
			return 0, err
		}
	}
}
