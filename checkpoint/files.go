package checkpoint

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"sync"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/retry"
)

const (
	// maxObjectSize limits what is read into memory whole.
	maxObjectSize = 1 << 30
	// A transfer that moves nothing for stallTimeout is abandoned.
	stallTimeout = time.Minute
)

var errStalled = fmt.Errorf("storage made no progress for %v", stallTimeout)

// DamageError says that a file of a snapshot is missing, altered or of a newer
// format. Trying again cannot help.
type DamageError struct{ Name, Reason string }

func (e *DamageError) Error() string { return fmt.Sprintf("snapshot file %s: %s", e.Name, e.Reason) }

// MissingError is the kind of [DamageError] for a file that storage does not have.
type MissingError struct{ Name string }

func (e *MissingError) Error() string { return e.Unwrap().Error() }

// Unwrap returns the error as a [DamageError].
func (e *MissingError) Unwrap() error { return &DamageError{e.Name, "missing"} }

// Retry is [retry.Do] for work on a snapshot's files. It gives up on a [DamageError] or a bad name.
func Retry(ctx context.Context, troubles *retry.Troubles, what string, try func(context.Context) error) error {
	return retry.Do(ctx, troubles, retry.Call{Kind: weirpb.Trouble_STORAGE, Action: what}, func(ctx context.Context) error {
		err := try(ctx)
		if _, damaged := errors.AsType[*DamageError](err); damaged || errors.Is(err, storage.ErrBadName) {
			return retry.Permanent(err)
		}
		return err
	})
}

// WriteObject stores data under name, in one try.
func WriteObject(ctx context.Context, s storage.Storage, name string, data []byte) (*weirpb.File, error) {
	if len(data) > maxObjectSize {
		return nil, retry.Permanent(fmt.Errorf("write %s: %d bytes is over the limit of %d: keep large state in keyed state, or raise the parallelism",
			name, len(data), maxObjectSize))
	}
	return WriteFile(ctx, s, name, io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), int64(len(data)))
}

// ReadObject returns the verified contents of f, in one try.
func ReadObject(ctx context.Context, s storage.Storage, f *weirpb.File) ([]byte, error) {
	if f.GetSize() > maxObjectSize {
		return nil, &DamageError{f.GetName(), fmt.Sprintf("%d bytes is over the limit of %d", f.GetSize(), maxObjectSize)}
	}
	r, err := OpenFile(ctx, s, f)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

// WriteFile stores the size bytes of r under name, in one try.
func WriteFile(ctx context.Context, s storage.Storage, name string, r io.Reader, size int64) (*weirpb.File, error) {
	return WriteFileAndTee(ctx, s, name, r, size, io.Discard)
}

// WriteFileAndTee is [WriteFile], and also passes each byte that it hashes to tee, which must not fail.
func WriteFileAndTee(ctx context.Context, s storage.Storage, name string, r io.Reader, size int64, tee io.Writer) (*weirpb.File, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallTimeout, func() { cancel(errStalled) })
	defer stall.Stop()
	sum := sha256.New()
	sums := io.MultiWriter(sum, tee)
	hashing := io.TeeReader(r, progress{sums, stall})
	if section, ok := r.(*io.SectionReader); ok {
		// S3 reads such a source twice, and so needs no copy of it in memory.
		hashing = io.NewSectionReader(&hashingSection{section: section, sums: sums, stall: stall}, 0, section.Size())
	}
	if err := s.Put(ctx, name, hashing, size); err != nil {
		return nil, explainStall(ctx, err)
	}
	return &weirpb.File{Name: name, Size: size, Sha256: sum.Sum(nil)}, nil
}

// progress restarts a stall timer with each write.
type progress struct {
	io.Writer
	stall *time.Timer
}

func (p progress) Write(data []byte) (int, error) {
	p.stall.Reset(stallTimeout)
	return p.Writer.Write(data)
}

// hashingSection hashes each byte once, though storage may read from the start several times. It restarts a
// stall timer with each read.
type hashingSection struct {
	section *io.SectionReader
	stall   *time.Timer

	mu     sync.Mutex // An HTTP request that has failed may still be reading.
	sums   io.Writer
	hashed int64
}

func (h *hashingSection) ReadAt(p []byte, offset int64) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stall.Reset(stallTimeout)
	n, err := h.section.ReadAt(p, offset)
	if end := offset + int64(n); offset <= h.hashed && h.hashed < end {
		_, _ = h.sums.Write(p[h.hashed-offset : n]) // A hash cannot fail.
		h.hashed = end
	}
	return n, err
}

// OpenFile opens f for reading, in one try. Unless the object is exactly what f
// describes, the reader ends with a [DamageError] in place of io.EOF.
func OpenFile(ctx context.Context, s storage.Storage, f *weirpb.File) (io.ReadCloser, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	stall := time.AfterFunc(stallTimeout, func() { cancel(errStalled) })
	defer stall.Stop()
	body, err := s.Get(ctx, f.GetName())
	if err == nil {
		return &fileReader{ctx: ctx, cancel: cancel, stall: stall, body: body, want: f, sum: sha256.New()}, nil
	}
	defer cancel(nil)
	switch {
	case errors.Is(err, storage.ErrNotFound):
		return nil, &MissingError{f.GetName()}
	case errors.Is(err, storage.ErrBadName):
		return nil, &DamageError{f.GetName(), "not a name inside the snapshot's folder"}
	}
	return nil, explainStall(ctx, err)
}

type fileReader struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	stall  *time.Timer
	body   io.ReadCloser
	want   *weirpb.File
	size   int64
	sum    hash.Hash
}

func (r *fileReader) Read(p []byte) (int, error) {
	if err := context.Cause(r.ctx); err != nil {
		return 0, err
	}
	r.stall.Reset(stallTimeout)
	n, err := r.body.Read(p)
	r.stall.Stop()
	r.size += int64(n)
	r.sum.Write(p[:n])
	switch {
	case r.size > r.want.Size:
		return 0, &DamageError{r.want.Name, fmt.Sprintf("longer than the %d bytes that were written", r.want.Size)}
	case err == nil:
		return n, nil
	case err != io.EOF:
		return n, fmt.Errorf("read %s: %w", r.want.Name, explainStall(r.ctx, err))
	case r.size < r.want.Size:
		return 0, &DamageError{r.want.Name, fmt.Sprintf("truncated to %d bytes of %d", r.size, r.want.Size)}
	case !bytes.Equal(r.sum.Sum(nil), r.want.Sha256):
		return 0, &DamageError{r.want.Name, "wrong checksum"}
	}
	return n, io.EOF
}

func (r *fileReader) Close() error {
	defer r.cancel(nil)
	return r.body.Close()
}

// explainStall replaces the cancellation that a stall caused with its reason.
func explainStall(ctx context.Context, err error) error {
	if errors.Is(context.Cause(ctx), errStalled) {
		return errStalled
	}
	return err
}
