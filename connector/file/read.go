package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"go.uber.org/zap"

	"github.com/weirstream/weir/stream"
)

// errChanged says that a file is no longer as it was listed.
var errChanged = errors.New("it changed after it was listed")

// Read implements [stream.Reader].
func (r *reader[T]) Read(ctx context.Context, sp split, out *stream.Output[T, Position]) error {
	if sp.Position.Done && !sp.Position.Unverified {
		return nil
	}
	p := &pass[T]{reader: r, name: sp.Name, out: out, at: sp.Position}
	if r.mode == follow {
		return p.follow(ctx)
	}
	p.open = func(offset int64) (io.ReadCloser, error) { return r.files.open(ctx, p.at.file(), offset) }
	if r.mode == watch {
		return p.conclude(p.watch(ctx))
	}
	if err := p.readOrRewind(ctx); err != nil || p.at.Stamp.Inode == 0 {
		return p.conclude(err)
	}
	return p.conclude(p.checkNotEdited(ctx))
}

// checkNotEdited returns errChanged if a local file was written to while it was read, and has not simply grown.
func (p *pass[T]) checkNotEdited(ctx context.Context) error {
	now, err := p.files.stat(ctx, p.at.Path)
	if err == nil && now.stamp.mayBeSameFile(p.at.Stamp) && now.stamp.Size == p.at.Stamp.Size && now.stamp.Modified != p.at.Stamp.Modified {
		return errChanged
	}
	return nil
}

// readOrRewind reads a file that has been replaced from its start, if that is known to be right.
func (p *pass[T]) readOrRewind(ctx context.Context) error {
	for {
		err := p.read(ctx)
		switch {
		case !errors.Is(err, errMismatch):
			return err
		case p.at.Returned:
		case p.rereadTruncated:
			p.s.Logger().Warn("reading a file from its start", zap.String("file", p.at.Path), zap.Error(err))
		default:
			if err := p.skipOrFail("%v. Put it back, or skip this to read it from its start", err); err != nil {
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
	case errors.Is(err, errChanged):
		return fmt.Errorf("%s: %w: read files that are still being written with Watch or Follow", p.at.Path, err)
	case errors.Is(err, fs.ErrNotExist) && p.at.Done:
		err = nil // It was only to be verified.
	case errors.Is(err, fs.ErrNotExist):
		err = p.skipOrFail("it is gone, and was not read to its end. Put it back, or skip this to go on without it")
	case errors.As(err, new(unreadableError)):
		err = p.skipOrFail("%v", err)
	}
	if err != nil {
		return err
	}
	p.at.Done, p.at.Returned, p.at.Unverified = true, false, false
	return p.out.Advance(p.at)
}

// skipOrFail reports a fault of the whole file. It names the file as it is now, so that an order to skip does not cover the next fault.
func (p *pass[T]) skipOrFail(format string, args ...any) error {
	mark := p.at.generation()
	if p.mode != follow { // A followed file's date changes while the job waits to be resumed.
		mark = fmt.Sprint(p.at.Stamp.ETag, cmp.Or(p.at.Stamp.Changed, p.at.Stamp.Modified))
	}
	return p.s.SkipOrFail(stream.Reject{Position: p.at.Path + "@" + mark, Reason: fmt.Sprintf(format, args...)})
}
