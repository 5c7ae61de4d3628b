package worker

import (
	"context"
	"io"
	"sync/atomic"

	"github.com/weirstream/weir/checkpoint/storage"
)

// meteredStorage counts the bytes that are read from a storage and written to it.
type meteredStorage struct {
	storage.Storage
	read, written atomic.Int64
}

func (m *meteredStorage) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	r, err := m.Storage.Get(ctx, name)
	if err != nil {
		return nil, err
	}
	return meteredReader{r, &m.read}, nil
}

// Put counts only what comes as a section, which every large file does.
func (m *meteredStorage) Put(ctx context.Context, name string, r io.Reader, size int64) error {
	if section, ok := r.(*io.SectionReader); ok {
		r = io.NewSectionReader(&meteredSection{section: section, count: &m.written}, 0, section.Size())
	}
	return m.Storage.Put(ctx, name, r, size)
}

type meteredReader struct {
	io.ReadCloser
	count *atomic.Int64
}

func (r meteredReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	r.count.Add(int64(n))
	return n, err
}

// meteredSection counts each byte once, though storage may read from the start several times.
type meteredSection struct {
	section *io.SectionReader
	count   *atomic.Int64
	reached atomic.Int64
}

func (s *meteredSection) ReadAt(p []byte, offset int64) (int, error) {
	n, err := s.section.ReadAt(p, offset)
	if end, before := offset+int64(n), s.reached.Load(); end > before && s.reached.CompareAndSwap(before, end) {
		s.count.Add(end - before)
	}
	return n, err
}
