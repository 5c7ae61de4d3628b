package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/weirstream/weir/stream"
)

// errChanged says that a file is no longer as it was listed.
var errChanged = errors.New("it changed after it was listed")

// Read implements [stream.Reader].
func (r *reader[T]) Read(ctx context.Context, sp split, out *stream.Output[T, Position]) error {
	if sp.Position.Done {
		return nil
	}
	p := &pass[T]{reader: r, out: out, at: sp.Position}
	if r.mode == follow {
		return p.follow(ctx, sp.Name)
	}
	file := entry{p.at.Path, p.at.Stamp}
	if r.mode == watch {
		// A file that is being copied into place changes meanwhile.
		if err := sleep(ctx, min(r.settle, r.settle-time.Since(time.Unix(0, file.stamp.Modified)))); err != nil {
			return err
		}
	}
	p.open = func(offset int64) (io.ReadCloser, error) { return r.files.open(ctx, file, offset) }
	return p.conclude(p.readOrRewind(ctx))
}

// readOrRewind reads a file that has been replaced from its start, if that is known to be right.
func (p *pass[T]) readOrRewind(ctx context.Context) error {
	for {
		err := p.read(ctx)
		if !errors.Is(err, errMismatch) {
			return err
		}
		if !p.at.Returned {
			if err := p.skipOrFail(p.revision(), "%v. Put it back, or skip this to read it from its start", err); err != nil {
				return err
			}
		}
		p.at = p.at.rewound()
		if err := p.out.Advance(p.at); err != nil {
			return err
		}
	}
}

// conclude ends a split, unless the error is the user's to deal with.
func (p *pass[T]) conclude(err error) error {
	switch {
	case errors.Is(err, errChanged) && p.mode == watch:
		return nil // it is not Done, so the next listing opens it again
	case errors.Is(err, errChanged):
		return fmt.Errorf("%s: %w: read files that are still being written with Follow", p.at.Path, err)
	case errors.Is(err, fs.ErrNotExist):
		err = p.skipOrFail(p.at.Path, "it is gone, and was not read to its end. Put it back, or skip this to go on without it")
	case errors.As(err, new(unreadableError)):
		err = p.skipOrFail(p.at.Path, "%v", err)
	}
	if err != nil {
		return err
	}
	p.at.Done, p.at.Returned = true, false
	return p.out.Advance(p.at)
}

// revision names a file as it is now, so that an order to skip it does not cover
// the next mishap. A file that keeps growing has no such name.
func (p *pass[T]) revision() string {
	if p.mode == follow {
		return p.at.Path
	}
	return fmt.Sprintf("%s@%s%d", p.at.Path, p.at.Stamp.ETag, p.at.Stamp.Modified)
}

func (p *pass[T]) skipOrFail(position, format string, args ...any) error {
	return p.s.SkipOrFail(stream.Reject{Position: position, Reason: fmt.Sprintf(format, args...)})
}

func sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
