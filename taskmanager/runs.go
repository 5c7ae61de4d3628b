package taskmanager

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
)

const (
	// Local copies are worth little once their job has run elsewhere, or not at all, for this long.
	copiesLifetime = time.Hour
	// They are removed sooner from a full disk, where they may be the reason that no job can run.
	copiesLifetimeWhenFull = time.Minute
	cleanInterval          = time.Minute
	// trashPrefix marks a folder that is being deleted. No run's id starts with it.
	trashPrefix = ".trash-"
)

// runFolders holds what a run leaves on this machine between attempts: its log and its local copies.
type runFolders struct {
	logs, copies string
	disk         *diskWatch
	log          *zap.Logger
	changed      chan struct{}
	sinkFiles    chan *weirpb.Leftovers
	// wanted is the leader's latest list of the runs whose files to keep. Nothing is removed before there is one.
	wanted atomic.Pointer[weirpb.Runs]

	mu   sync.Mutex
	live map[string]*liveRun
}

// liveRun is a run that has workers on this machine. The workers of two attempts may overlap.
type liveRun struct {
	id      string
	copies  string
	log     *runLog
	workers int
}

func newRunFolders(dataDir string, disk *diskWatch, log *zap.Logger) *runFolders {
	return &runFolders{
		logs: filepath.Join(dataDir, "logs"), copies: filepath.Join(dataDir, "copies"), disk: disk, log: log,
		changed: make(chan struct{}, 1), sinkFiles: make(chan *weirpb.Leftovers, maxSinkFileOrders), live: make(map[string]*liveRun),
	}
}

func checkRun(id string) error {
	if !filepath.IsLocal(id) || filepath.Base(id) != id || id == "." {
		return fmt.Errorf("%q is not the id of a run", id)
	}
	return nil
}

// enter keeps a run's folders from being removed until leave.
func (f *runFolders) enter(id string) (*liveRun, error) {
	if err := checkRun(id); err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	run := f.live[id]
	if run == nil {
		run = &liveRun{id: id, copies: filepath.Join(f.copies, id), log: openLog(filepath.Join(f.logs, id), logSegmentSize)}
		if err := os.MkdirAll(run.copies, 0o700); err != nil {
			return nil, err
		}
		f.live[id] = run
	}
	run.workers++
	return run, nil
}

func (f *runFolders) leave(run *liveRun) {
	f.mu.Lock()
	defer f.mu.Unlock()
	run.workers--
	if run.workers == 0 {
		delete(f.live, run.id)
		_ = os.Chtimes(run.copies, time.Time{}, time.Now())
		f.wake()
	}
}

// keep has the folders of all runs that are not in the list removed, in the background. It never waits for the
// disk.
func (f *runFolders) keep(runs *weirpb.Runs) {
	f.wanted.Store(runs)
	f.wake()
}

func (f *runFolders) wake() {
	select {
	case f.changed <- struct{}{}:
	default:
	}
}

func (f *runFolders) readLog(id string, cursor int64) (data []byte, next int64, err error) {
	if err := checkRun(id); err != nil {
		return nil, 0, err
	}
	return readLog(filepath.Join(f.logs, id), cursor)
}

// clean removes unwanted folders until ctx ends.
func (f *runFolders) clean(ctx context.Context) {
	ticker := time.NewTicker(cleanInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-f.changed:
		}
		for _, path := range f.discard() {
			if err := os.RemoveAll(path); err != nil {
				f.log.Warn("could not remove the files of an old run", zap.Error(err))
			}
		}
	}
}

// discard renames the unwanted folders, and returns their paths. Deleting gigabytes takes too long
// to do under the lock, and a full disk may have no room for a new folder to move them into.
func (f *runFolders) discard() (trash []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	runs, lifetime := f.wanted.Load(), copiesLifetime
	if runs == nil {
		return nil
	}
	if f.disk.trouble() != "" {
		lifetime = copiesLifetimeWhenFull
	}
	for parent, wanted := range map[string][]string{f.logs: runs.Known, f.copies: runs.Resumable} {
		entries, _ := os.ReadDir(parent)
		for _, entry := range entries {
			id := entry.Name()
			info, err := entry.Info()
			stale := err == nil && parent == f.copies && time.Since(info.ModTime()) > lifetime
			if f.live[id] != nil || !stale && slices.Contains(wanted, id) {
				continue
			}
			path := filepath.Join(parent, trashPrefix+strings.TrimPrefix(id, trashPrefix))
			_ = os.Rename(filepath.Join(parent, id), path) // What cannot be renamed waits for the next round.
			trash = append(trash, path)
		}
	}
	return trash
}
