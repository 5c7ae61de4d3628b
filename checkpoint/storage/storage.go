// Package storage keeps the objects that snapshots are made of: in a folder,
// in memory, in an S3 bucket, or on the JobManager.
package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"
)

var (
	// ErrNotFound means that an object is absent for certain. After any other
	// error, it is unknown whether the object is there.
	ErrNotFound = errors.New("no such object")
	// ErrBadName refuses a name that is not a plain relative path.
	ErrBadName = errors.New("not a name inside the storage's folder")
)

// Object describes a stored object.
type Object struct {
	Name     string
	Size     int64
	Modified time.Time
}

// Storage holds objects under slash-separated names. It is safe for concurrent use.
type Storage interface {
	// Put stores the size bytes of r, atomically and durably. It stores nothing if r has fewer or more.
	Put(ctx context.Context, name string, r io.Reader, size int64) error
	// Get opens an object, which can be read for as long as ctx lasts.
	Get(ctx context.Context, name string) (io.ReadCloser, error)
	// List returns the objects whose names start with prefix, at any depth, sorted by name.
	List(ctx context.Context, prefix string) ([]Object, error)
	// Delete removes an object. It is no error if there is none.
	Delete(ctx context.Context, name string) error
}

// checkName refuses names that could climb out of their folder.
func checkName(name string) error {
	if name == "." || !fs.ValidPath(name) || strings.ContainsAny(name, "\\\x00") {
		return fmt.Errorf("%q: %w", name, ErrBadName)
	}
	return nil
}

func checkPrefix(prefix string) error {
	if prefix == "" {
		return nil
	}
	return checkName(strings.TrimSuffix(prefix, "/"))
}

func notFound(name string) error { return fmt.Errorf("%s: %w", name, ErrNotFound) }

func byName(a, b Object) int { return strings.Compare(a.Name, b.Name) }

// exactReader yields the bytes of an object to be stored. It holds the last of
// them back until it has seen the source end there, so that no storage can
// finish an object whose source is of the wrong size or fails at its end.
type exactReader struct {
	ctx  context.Context
	r    io.Reader
	left int64
}

var errWrongSize = errors.New("the data is not of the stated size")

func (e *exactReader) Read(p []byte) (int, error) {
	if err := e.ctx.Err(); err != nil {
		return 0, err
	}
	if e.left < 0 {
		return 0, errWrongSize
	}
	var n int
	var err error
	if e.left > 0 {
		n, err = e.r.Read(p[:min(int64(len(p)), e.left)])
		e.left -= int64(n)
	}
	if err == nil && e.left == 0 {
		_, err = io.ReadFull(e.r, make([]byte, 1))
		if err == nil {
			err = errWrongSize
		}
	}
	switch {
	case err == io.EOF && e.left > 0:
		return 0, errWrongSize
	case err != nil && err != io.EOF:
		return 0, err
	}
	return n, err
}
