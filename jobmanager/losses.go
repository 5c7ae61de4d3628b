package jobmanager

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/collector"
	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

// losses holds what the collector's latest pass found missing from a run's folder, if anything.
type losses struct {
	latest atomic.Pointer[collector.LostError]
}

// troubles describes the loss for the job's status.
func (l *losses) troubles() []*weirpb.Trouble {
	if lost := l.latest.Load(); lost != nil {
		return []*weirpb.Trouble{{
			Kind: weirpb.Trouble_LOST_FILES, Error: lost.Error(),
			Remedy: "a running job stores them again with its next checkpoints, and otherwise you must bring them back",
		}}
	}
	return nil
}

// collect makes one pass of a run's collector.
func (s *Server) collect(ctx context.Context, r *run, record *weirpb.JobRecord, work lifecycle.Collect) error {
	err := r.collector.Collect(ctx, work.Floor, work.Keep, work.Followers, record.Marker)
	if unusable := lifecycle.UnusableVersions(record, err); unusable > 0 {
		// If the whole folder is out of sight for a while, no version may be dropped.
		if _, err := checkpoint.ReadObject(ctx, r.folder, record.Marker); err != nil {
			return err
		}
		s.log.Warn("a checkpoint that was kept for a rollback is damaged, so the job can no longer go back to it or past it",
			zap.String("job", record.Name), zap.Int("versions_dropped", unusable), zap.Error(err))
	}
	lost, found := errors.AsType[*collector.LostError](err)
	if err != nil && !found {
		return err
	}
	if before := r.losses.latest.Swap(lost); found && before == nil {
		s.log.Warn("storage has lost files of a job: see that nothing else deletes or expires them", zap.String("job", record.Name), zap.Error(lost))
	}
	if found && len(work.Keep) > 0 && slices.Equal(lost.Names, []string{markerName}) {
		// Only the marker is lost. The intact checkpoint proves that the workers and this JobManager share the
		// folder, so it is safe to write the marker again.
		if _, err := writeMarker(ctx, r.folder, record.Run); err != nil {
			return err
		}
		r.losses.latest.Store(nil)
		return nil
	}
	return retry.Permanent(err)
}
