package taskmanager

import (
	"context"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/leftovers"
)

const (
	// maxSinkFileOrders bounds the orders that wait, and sinkFilesTimeout the time for each.
	maxSinkFileOrders = 1024
	sinkFilesTimeout  = time.Minute
)

// removeSinkFiles queues an order to remove the hidden files that a sink of a purged run has left. It never waits.
func (f *runFolders) removeSinkFiles(left *weirpb.Leftovers) {
	select {
	case f.sinkFiles <- left:
	default:
		f.log.Warn("too many jobs were deleted at once to remove all their hidden files", zap.String("folder", left.Folder))
	}
}

// cleanSinkFiles carries out those orders until ctx ends.
func (f *runFolders) cleanSinkFiles(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case left := <-f.sinkFiles:
			if err := f.removeOnceEnded(ctx, left); err != nil && ctx.Err() == nil {
				f.log.Warn("could not remove a deleted job's hidden files", zap.Strings("runs", left.Runs), zap.Error(err))
			}
		}
	}
}

// removeOnceEnded first waits for the runs' workers, which may still be writing if the job has only just been canceled.
func (f *runFolders) removeOnceEnded(ctx context.Context, left *weirpb.Leftovers) error {
	ctx, cancel := context.WithTimeout(ctx, sinkFilesTimeout)
	defer cancel()
	for poll := time.Tick(50 * time.Millisecond); slices.ContainsFunc(left.Runs, f.isLive); {
		select {
		case <-poll:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return leftovers.RemoveAll(ctx, left)
}

func (f *runFolders) isLive(run string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	for localName := range f.live {
		if localName == run || strings.HasPrefix(localName, run+"-") {
			return true
		}
	}
	return false
}
