package jobmanager

import (
	"context"
	"path/filepath"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/leftovers"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

// removeSinkFiles removes the hidden files that the sinks of these runs have left, before the runs' checkpoints are purged.
//
// The TaskManagers remove the files, because they have the disks and the access keys. The JobManager tries
// local folders too, in case it shares them and no TaskManager is up. A failure here never keeps a job
// from being deleted.
func (l *leader) removeSinkFiles(ctx context.Context, job string, runs []string) {
	for _, run := range runs {
		for _, left := range l.server.sinkFilesOf(ctx, job, run) {
			l.tell(func(cluster *lifecycle.Cluster) { cluster.RemoveSinkFiles(left) })
			if !filepath.IsAbs(left.Folder) {
				continue
			}
			if err := leftovers.RemoveAll(ctx, left); err != nil {
				l.server.log.Info("left a sink's hidden files to the TaskManagers", zap.String("job", job), zap.Error(err))
			}
		}
	}
}

// sinkFilesOf reads the output folders from a run's last checkpoint. A run that has none has written no output.
func (s *Server) sinkFilesOf(ctx context.Context, job, run string) (all []*weirpb.Leftovers) {
	_ = briefly(ctx, func(ctx context.Context) error {
		folder, manifest, err := checkpoint.Find(ctx, s.storage, lifecycle.Folder(job, run))
		if err == nil {
			all, err = leftovers.Of(ctx, storage.Sub(s.storage, folder), manifest)
		}
		return err
	})
	return all
}
