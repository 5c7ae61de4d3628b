package file

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/weirstream/weir/checkpoint/leftovers"
	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/stream"
)

// maxLitter is how many files a subtask remembers to remove. A later sweep finds any others.
const maxLitter = 100_000

// litter holds the hidden files that a subtask's commits have made needless, until the store lets them be removed.
type litter struct{ files []litteredFile }

type litteredFile struct {
	store store
	name  string
}

func (l *litter) add(files store, name string) { l.files = append(l.files, litteredFile{files, name}) }

// remove stops at the first refusal.
func (l *litter) remove(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelRequests)
	for i := 0; i < len(l.files) && ctx.Err() == nil; i++ {
		group.Go(func() error {
			err := l.files[i].store.remove(ctx, l.files[i].name)
			if err == nil {
				l.files[i].name = ""
			}
			return err
		})
	}
	err := group.Wait()
	l.files = slices.DeleteFunc(l.files, func(file litteredFile) bool { return file.name == "" })
	l.files = l.files[:min(len(l.files), maxLitter)]
	return err
}

// warnOf logs that hidden files are left for now, at most once a minute.
func (w *writer) warnOf(err error) {
	if err != nil && w.s.Context().Err() == nil {
		w.warnings.Do(func() {
			w.s.Logger().Warn("could not remove hidden files, which do no harm; `weir delete` removes those that stay", zap.Error(err))
		})
	}
}

// insist tries a last removal for a while, and then lets the job finish without it.
func (w *writer) insist(ctx context.Context, remove func(context.Context) error) {
	ctx, cancel := context.WithTimeout(ctx, w.removalPatience)
	defer cancel()
	w.warnOf(w.s.Retry(ctx, "remove hidden files", func(ctx context.Context) error { return stream.Retryable(remove(ctx)) }))
}

// sweep removes the hidden files of this run's earlier attempts. It goes on doing
// so, since a worker that was paused can wake at any time and leave more.
func (w *writer) sweep(ctx context.Context, before int) error {
	if w.earlier.Final {
		w.insist(ctx, func(ctx context.Context) error { return w.sweepOnce(ctx, before) })
		return nil
	}
	w.warnOf(w.sweepOnce(ctx, before))
	w.s.Go(func(ctx context.Context) error {
		for retry.Sleep(ctx, w.sweepEvery) == nil {
			w.warnOf(w.sweepOnce(ctx, before))
		}
		return nil
	})
	return nil
}

func (w *writer) sweepOnce(ctx context.Context, before int) (err error) {
	if w.s.Index() > 0 || before == 1 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	// An upgrade may have changed the folder.
	for _, folder := range slices.Compact([]string{w.root, w.earlier.Folder}) {
		if folder != "" {
			err = errors.Join(err, leftovers.Remove(ctx, folder, w.prefix, func(rest string) bool {
				attempt, ours := attemptOf(rest)
				return ours && attempt < before
			}))
		}
	}
	return err
}

// attemptOf returns the attempt in the name of a file, from after its prefix.
func attemptOf(rest string) (attempt int, ok bool) {
	digits, _, _ := strings.Cut(rest, "-")
	attempt, err := strconv.Atoi(digits)
	return attempt, err == nil
}
