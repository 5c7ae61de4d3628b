package mirror

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/copies"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/datadir"
)

const (
	// retryPause is how long a mirror waits after storage has failed it, unless a new order comes first.
	retryPause = 2 * time.Second
	// A mirror gives up when all its passes have failed for patience. Another host may reach storage, and this one
	// must not hold on to state that the job has deleted.
	patience = 30 * time.Second
)

// A mirror holds the files of some subtasks of one run. It has one goroutine, which makes a pass for each order.
type mirror struct {
	keeper   *Keeper
	run, dir string
	ordered  signal
	// stop makes the mirror give up, for the given reason. ended is closed once its goroutine has ended.
	stop  context.CancelCauseFunc
	ended chan struct{}
	// opened is the run's folder, if storage has a URL. Only the goroutine uses it.
	opened storage.Storage

	// The keeper's lock guards the remaining fields. bytes is the size of all the files that the mirror should have.
	order  *weirpb.MirrorOrder
	status *weirpb.MirrorStatus
	bytes  int64
}

// startMirror starts a mirror that waits for [mirror.take]. When ctx ends it stops, and leaves its files for the next keeper.
func (k *Keeper) startMirror(ctx context.Context, order *weirpb.MirrorOrder) *mirror {
	working, stop := context.WithCancelCause(ctx)
	m := &mirror{
		keeper: k, run: order.Run, dir: filepath.Join(k.config.Dir, order.Run), ordered: make(signal, 1), stop: stop, ended: make(chan struct{}),
		status: &weirpb.MirrorStatus{Job: order.Job, Run: order.Run},
	}
	go func() {
		defer close(m.ended)
		m.follow(working)
		m.giveUp(context.Cause(working), ctx.Err() == nil)
	}()
	return m
}

// take gives the mirror its latest order. The caller holds the keeper's lock.
func (m *mirror) take(order *weirpb.MirrorOrder) {
	if proto.Equal(order, m.order) {
		return
	}
	if !slices.Equal(order.Subtasks, m.status.Subtasks) {
		m.status.Subtasks, m.status.Checkpoint = order.Subtasks, 0
	}
	m.order = order
	m.ordered.raise()
}

func (m *mirror) locked(do func()) {
	m.keeper.mu.Lock()
	defer m.keeper.mu.Unlock()
	do()
}

// follow makes passes until ctx ends.
func (m *mirror) follow(ctx context.Context) {
	var retry <-chan time.Time
	var failingSince time.Time
	for {
		select {
		case <-m.ordered:
		case <-retry:
		case <-ctx.Done():
			return
		}
		err := m.pass(ctx)
		if err == nil {
			retry, failingSince = nil, time.Time{}
		} else {
			retry, failingSince = time.After(retryPause), cmp.Or(failingSince, time.Now())
			if datadir.IsDiskFault(err, m.dir) || time.Since(failingSince) >= patience {
				m.stop(err)
			}
		}
		if ctx.Err() != nil {
			return
		}
		m.locked(func() { m.status.Error = describe(err) })
		m.keeper.changed.raise()
	}
}

func (m *mirror) giveUp(reason error, removeFiles bool) {
	if removeFiles {
		m.keeper.removeFolder(m.run)
	}
	if removeFiles && !errors.Is(reason, errUnwanted) {
		m.keeper.config.Log.Warn("gave up a mirror", zap.String("run", m.run), zap.Error(reason))
	}
	m.locked(func() {
		m.status.GivenUp, m.status.Error = true, describe(reason)
		m.status.Checkpoint, m.status.MissingBytes = 0, 0
	})
	m.keeper.changed.raise()
}

// describe returns an error as a valid protobuf string, which is empty for nil.
func describe(err error) string {
	if err == nil {
		return ""
	}
	return strings.ToValidUTF8(err.Error(), "?")
}

// pass removes the files that the latest order does not need, and downloads those that it lacks.
func (m *mirror) pass(ctx context.Context) error {
	var order *weirpb.MirrorOrder
	var served storage.Storage
	var isNew bool
	m.locked(func() { order, served, isNew = m.order, m.keeper.served, m.bytes == 0 })
	from, err := m.open(order.Storage, served)
	if err != nil {
		return err
	}
	files, err := checkpoint.ReadKeyedFiles(ctx, from, order.Manifest, order.Subtasks)
	if err != nil {
		return err
	}
	if isNew {
		// The subtasks may have run here until just now. Whatever cannot be linked is downloaded.
		_ = copies.Link(filepath.Join(m.keeper.config.CopiesDir, m.run), m.dir)
	}
	cache := copies.New(from, m.dir, nil)
	// With the manifest among them, the files to keep include one of this checkpoint, so no older copy is spared.
	if err := cache.Prune(append(slices.Clip(files), order.Manifest)); err != nil {
		return err
	}
	missing := slices.DeleteFunc(slices.Clone(files), cache.Trusts)
	m.locked(func() { m.bytes, m.status.MissingBytes = sizeOf(files), sizeOf(missing) })
	if err := m.keeper.checkRoom(); err != nil {
		m.stop(err)
		return err
	}
	err = m.download(ctx, cache, missing)
	m.locked(func() {
		if err == nil && m.status.MissingBytes == 0 && slices.Equal(order.Subtasks, m.status.Subtasks) {
			m.status.Checkpoint, _ = checkpoint.IDOf(order.Manifest.GetName())
		}
	})
	return err
}

// open returns the run's folder in storage. The storage that a leader serves changes with the leader, and any other is opened once.
func (m *mirror) open(location *weirpb.Location, served storage.Storage) (_ storage.Storage, err error) {
	if m.opened == nil || location.GetUrl() == "" {
		m.opened, err = storage.At(location, served)
	}
	return m.opened, err
}

// download fetches files. After the first few it stops early if a new order has come, since that may not need the rest.
func (m *mirror) download(ctx context.Context, cache *copies.Cache, files []*weirpb.File) error {
	var group errgroup.Group
	for i, f := range files {
		if i >= parallelDownloads && len(m.ordered) > 0 || m.keeper.downloads.Acquire(ctx, 1) != nil {
			break
		}
		group.Go(func() error {
			defer m.keeper.downloads.Release(1)
			if err := cache.TryFetch(ctx, f); err != nil {
				return err
			}
			m.locked(func() { m.status.MissingBytes -= f.Size })
			return nil
		})
	}
	return group.Wait()
}

func sizeOf(files []*weirpb.File) (sum int64) {
	for _, f := range files {
		sum += f.Size
	}
	return sum
}
