package file

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"time"

	"go.uber.org/zap"

	"github.com/weirstream/weir/internal/retry"
)

// maxResumed is how many files that have stepped aside may be open at once.
const maxResumed = 8

// errUnfinished says that a file ends within a record, and may yet grow.
var errUnfinished = errors.New("its last record is not whole")

// watch reads a watched file until it has been read to an end that can be trusted. While the file is
// renamed, grows or stalls, its split stays open, so that it holds the watermark, and lets other files go first.
func (p *pass[T]) watch(ctx context.Context) error {
	var vanished time.Time
	for aside := false; ; aside = true {
		seen, updated := p.seen.get(p.name)
		if seen.misses >= goneAfter {
			return p.gone(seen, vanished)
		}
		p.at = p.at.in(seen.entry)
		if seen.local() {
			// A file that is being copied into place changes meanwhile, and then it cannot be opened.
			if err := retry.Sleep(ctx, p.settle-seen.quiet()); err != nil {
				return err
			}
		}
		p.mayGrow = seen.local() && seen.quiet() < p.uploadWait
		err := p.readInTurn(ctx, aside)
		unreadable, _ := errors.AsType[unreadableError](err)
		unfinished := errors.Is(err, errUnfinished) || p.mayGrow && errors.Is(unreadable.error, io.ErrUnexpectedEOF)
		switch {
		case unfinished, errors.Is(err, errChanged):
			vanished = time.Time{}
		case !errors.Is(err, fs.ErrNotExist):
			return err
		case vanished.IsZero():
			vanished = time.Now()
		}
		if err := p.out.StepAside(); err != nil {
			return err
		}
		if err := p.awaitNews(ctx, seen, updated, unfinished); err != nil {
			return err
		}
	}
}

func (p *pass[T]) readInTurn(ctx context.Context, aside bool) error {
	if aside {
		select {
		case p.resumed <- struct{}{}:
			defer func() { <-p.resumed }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	err := p.readOrRewind(ctx)
	// Thousands of files may wait, so none keeps its buffers.
	p.decoder, p.chunk, p.records, p.ends, p.sum = nil, chunk{}, nil, nil, runningSum{}
	return err
}

// awaitNews waits for the next listing. If the file is unfinished, it waits until
// a listing shows a change, or until the file has been unchanged for long enough.
func (p *pass[T]) awaitNews(ctx context.Context, seen sighting, updated <-chan struct{}, unfinished bool) error {
	var whole <-chan time.Time
	if unfinished {
		whole = time.After(p.uploadWait - seen.quiet())
	}
	for {
		select {
		case <-updated:
		case <-whole:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
		var now sighting
		now, updated = p.seen.get(p.name)
		if !unfinished || now.entry != seen.entry || now.misses > 0 {
			return nil
		}
	}
}

// gone returns the error for a file that has left the path before its end was read. One
// that went before it had settled was a tool's working file, which a listing only happened to see.
func (p *pass[T]) gone(seen sighting, vanished time.Time) error {
	if vanished.IsZero() || seen.missed.Before(vanished) {
		vanished = seen.missed
	}
	lasted := vanished.Sub(time.Unix(0, seen.stamp.Modified))
	if p.at.Offset > 0 || !seen.local() || vanished.IsZero() || lasted >= 2*p.settle || lasted < 0 {
		return fs.ErrNotExist
	}
	p.s.Logger().Info("a file went away before it had settled", zap.String("file", p.at.Path))
	return nil
}
