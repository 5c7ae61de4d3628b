package jobmanager

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/collector"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/jobmanager/lifecycle"
	"github.com/weirstream/weir/snapshot"
)

const (
	// briefTries is how many times storage is tried while a caller waits. The tries take about a second in
	// all.
	briefTries = 6
	// storageTimeout limits a listing, or the reading of a manifest and its parts.
	storageTimeout = time.Minute
)

// A run holds what the chores of one run of a job share. See [lifecycle.Chore] for what a chore is.
type run struct {
	folder    storage.Storage
	collector *collector.Collector
	troubles  retry.Troubles
	losses    losses
}

func (l *leader) startChore(c lifecycle.Chore) {
	r := l.runs[c.Record.Run]
	if r == nil {
		folder := storage.Sub(l.server.storage, lifecycle.Folder(c.Record.Name, c.Record.Run))
		r = &run{folder: folder, collector: collector.New(folder)}
		l.runs[c.Record.Run] = r
	}
	ctx, cancel := context.WithCancel(l.ctx)
	l.chores[c.ID] = cancel
	l.goroutines.Go(func() {
		if purge, ok := c.Work.(lifecycle.Purge); ok {
			l.removeSinkFiles(ctx, c.Record.Name, purge.Runs)
		}
		if edit, ok := c.Work.(lifecycle.Edit); ok {
			written, report, err := l.server.edit(ctx, r.folder, edit)
			l.tell(func(cluster *lifecycle.Cluster) {
				l.endChore(c.ID)
				cluster.Edited(c.ID, written, report, err)
			})
			return
		}
		file, err := l.server.doChore(ctx, r, c)
		l.tell(func(cluster *lifecycle.Cluster) {
			l.endChore(c.ID)
			cluster.Done(c.ID, file, err)
		})
	})
}

func (l *leader) endChore(id uint64) {
	if cancel := l.chores[id]; cancel != nil {
		cancel()
		delete(l.chores, id)
	}
}

func (s *Server) doChore(ctx context.Context, r *run, c lifecycle.Chore) (file *weirpb.File, err error) {
	persist := func(what string, try func(context.Context) error) error {
		return checkpoint.Retry(ctx, &r.troubles, what, try)
	}
	switch work := c.Work.(type) {
	case lifecycle.Audit:
		err = persist("read the job's folder", func(ctx context.Context) error { return s.audit(ctx, r.folder, c.Record, work) })
	case lifecycle.Store:
		err = persist("write a manifest", func(ctx context.Context) (err error) {
			file, err = checkpoint.WriteManifest(ctx, r.folder, work.Name, work.Manifest)
			return err
		})
		if err == nil && work.Needs != nil {
			r.collector.Learn(file, work.Needs)
		}
	case lifecycle.Mark:
		err = persist("mark a checkpoint", func(ctx context.Context) error { return checkpoint.MarkCompleted(ctx, r.folder, work.Manifest) })
	case lifecycle.Collect:
		err = persist("delete old checkpoints", func(ctx context.Context) error { return s.collect(ctx, r, c.Record, work) })
	case lifecycle.Export:
		err = briefly(ctx, func(ctx context.Context) (err error) {
			file, err = s.export(ctx, r.folder, work)
			return err
		})
	case lifecycle.ExportScheduled:
		err = s.exportScheduled(ctx, r.folder, work.Export)
	case lifecycle.Discard:
		err = persist("delete an old savepoint", func(ctx context.Context) error { return s.discardScheduled(ctx, work.Folder) })
	case lifecycle.Vet:
		err = persist("read the last checkpoint", func(ctx context.Context) error { return s.vet(ctx, work) })
	case lifecycle.Purge:
		err = persist("delete the job's files", func(ctx context.Context) (err error) {
			err = s.discardScheduled(ctx, work.Savepoints...)
			for _, run := range work.Runs {
				err = errors.Join(err, collector.Purge(ctx, storage.Sub(s.storage, lifecycle.Folder(c.Record.Name, run))))
			}
			return err
		})
	}
	return file, err
}

// briefly retries a call to storage a few times. That covers a short fault, and does not keep a caller
// waiting through an outage.
func briefly(ctx context.Context, try func(context.Context) error) error {
	tries := 0
	return checkpoint.Retry(ctx, nil, "storage", func(ctx context.Context) error {
		err := try(ctx)
		tries++
		if tries >= briefTries || errors.Is(err, storage.ErrNotFound) || errors.Is(err, os.ErrPermission) {
			return retry.Permanent(err)
		}
		return err
	})
}

func isDamage(err error) bool {
	_, damaged := errors.AsType[*checkpoint.DamageError](err)
	return damaged
}

func (s *Server) audit(ctx context.Context, folder storage.Storage, r *weirpb.JobRecord, work lifecycle.Audit) error {
	url := s.urlOf(&weirpb.Location{Folder: lifecycle.Folder(r.Name, r.Run)})
	switch runs, err := s.storedRuns(ctx, r.Name); {
	case err != nil:
		return err
	case hasLaterRun(r, runs):
		return retry.Permanent(fmt.Errorf("storage has a later run of this job, which etcd does not know, as if restored from a backup: "+
			"to go on from that one, submit the job again with --from %s", s.jobURL(r.Name)))
	case runs[r.Run] > work.Newest:
		return retry.Permanent(fmt.Errorf("storage has checkpoint %d, but etcd knows only of %d, as if restored from a backup: "+
			"to go on from the newer one, submit the job again with --from %s", runs[r.Run], work.Newest, url))
	}
	// The marker is checked last, because a later run deletes the folders of earlier ones. The errors above
	// explain that case better.
	_, err := checkpoint.ReadObject(ctx, folder, r.Marker)
	if isDamage(err) {
		return retry.Permanent(fmt.Errorf("the job's folder %s is gone, or is not the one that it ran in: bring it back, and resume the job", url))
	}
	return err
}

func (s *Server) export(ctx context.Context, from storage.Storage, work lifecycle.Export) (*weirpb.File, error) {
	to, err := storage.At(work.To, s.storage)
	if err != nil {
		return nil, err
	}
	return snapshot.Export(ctx, from, work.Manifest, to, s.config.Scratch)
}

func (s *Server) vet(ctx context.Context, work lifecycle.Vet) error {
	_, snap, err := s.readSnapshot(ctx, work.From)
	if err != nil {
		return err
	}
	return retry.Permanent(checkRestore(snap, work.Next, work.From.Committed))
}

func (s *Server) readSnapshot(ctx context.Context, from *weirpb.Deploy_Restore) (storage.Storage, *checkpoint.Snapshot, error) {
	folder, err := storage.At(from.Location, s.storage)
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	snap, err := checkpoint.ReadSnapshot(ctx, folder, from.Manifest)
	return folder, snap, err
}
