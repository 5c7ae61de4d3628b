package storage

import (
	"context"
	"io"
	"strings"
)

// Sub returns the part of s below a slash-separated folder. If the folder
// climbs out of s, every call fails.
func Sub(s Storage, folder string) Storage {
	if folder == "" || folder == "." {
		return s
	}
	return sub{s, strings.TrimSuffix(folder, "/") + "/"}
}

// sub joins names without cleaning them, so that the parent sees and refuses any "..".
type sub struct {
	parent Storage
	prefix string
}

func (s sub) Put(ctx context.Context, name string, r io.Reader, size int64) error {
	return s.parent.Put(ctx, s.prefix+name, r, size)
}

func (s sub) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	return s.parent.Get(ctx, s.prefix+name)
}

func (s sub) List(ctx context.Context, prefix string) ([]Object, error) {
	objects, err := s.parent.List(ctx, s.prefix+prefix)
	for i := range objects {
		objects[i].Name = strings.TrimPrefix(objects[i].Name, s.prefix)
	}
	return objects, err
}

func (s sub) Delete(ctx context.Context, name string) error {
	return s.parent.Delete(ctx, s.prefix+name)
}
