package jobmanager

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/collector"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

// The layout of storage. No job's name starts with a dot.
//
//	.weir/CLUSTER/marker          proves that a JobManager sees the cluster's storage
//	.weir/CLUSTER/transfers/ID/   binaries, and snapshots on their way in or out
//	JOB/RUN/marker                proves that a worker sees it too
//	JOB/RUN/chk-N-ATTEMPT/        checkpoints
//	JOB/savepoints/NAME/          savepoints, unless they are sent elsewhere
const (
	systemFolder     = ".weir/"
	transfersFolder  = "transfers"
	markerName       = "marker"
	savepointsFolder = lifecycle.SavepointsFolder
)

func clusterFolder(cluster string) string { return systemFolder + cluster }

// newID returns 80 random bits, fit for a file name on any system.
func newID() string { return strings.ToLower(rand.Text()[:16]) }

func writeMarker(ctx context.Context, folder storage.Storage, id string) (marker *weirpb.File, err error) {
	err = briefly(ctx, func(ctx context.Context) (err error) {
		marker, err = checkpoint.WriteObject(ctx, folder, markerName, []byte(id+"\n"))
		return err
	})
	return marker, err
}

// identify returns the cluster's id, once it has found the cluster's marker in storage. The first
// JobManager on an empty etcd creates the id and the marker.
func (s *Server) identify(ctx context.Context) (cluster string, err error) {
	err = retry.Do(ctx, nil, retry.Call{Action: "join the cluster"}, func(ctx context.Context) (err error) {
		cluster, err = s.etcd.clusterID(ctx, "")
		if err == nil && cluster == "" {
			cluster, err = s.createCluster(ctx)
		}
		if err != nil {
			return err
		}
		marker, err := s.storage.Get(ctx, clusterFolder(cluster)+"/"+markerName)
		if errors.Is(err, storage.ErrNotFound) {
			return s.adoptStorage(ctx, cluster)
		}
		if err != nil {
			return fmt.Errorf("storage %s: %w", s.config.Storage, err)
		}
		return marker.Close()
	})
	return cluster, err
}

// adoptStorage handles a storage that lacks the cluster's marker. It writes the marker only if nothing can
// depend on the previous storage: etcd is embedded, and there are no jobs.
func (s *Server) adoptStorage(ctx context.Context, cluster string) error {
	records, err := s.etcd.records(ctx)
	if err != nil {
		return err
	}
	if !s.config.Embedded || len(records) > 0 {
		return retry.Permanent(fmt.Errorf("%s is not the storage that this cluster has used, since it has no folder %s: "+
			"give every JobManager the same shared --storage, and copy all of it if it has moved", s.config.Storage, clusterFolder(cluster)))
	}
	_, err = writeMarker(ctx, storage.Sub(s.storage, clusterFolder(cluster)), cluster)
	return retry.Permanent(err)
}

func (s *Server) createCluster(ctx context.Context) (cluster string, err error) {
	candidate := newID()
	folder := storage.Sub(s.storage, clusterFolder(candidate))
	if _, err := writeMarker(ctx, folder, candidate); err != nil {
		return "", retry.Permanent(fmt.Errorf("storage %s: %w", s.config.Storage, err))
	}
	cluster, err = s.etcd.clusterID(ctx, candidate)
	if err == nil && cluster != candidate {
		_ = folder.Delete(ctx, markerName) // A stray marker does no harm.
	}
	return cluster, err
}

// urlOf returns a location as a user would write it.
func (s *Server) urlOf(loc *weirpb.Location) string {
	return strings.TrimRight(strings.TrimRight(cmp.Or(loc.Url, s.config.Storage), "/")+"/"+loc.Folder, "/")
}

// localize turns a URL inside the cluster's storage into a folder of it.
func (s *Server) localize(loc *weirpb.Location) *weirpb.Location {
	if folder, inside := strings.CutPrefix(s.urlOf(loc)+"/", s.config.Storage+"/"); inside {
		return &weirpb.Location{Folder: strings.TrimSuffix(folder, "/")}
	}
	return loc
}

// locate finds the snapshot that a user's location stands for.
func (s *Server) locate(ctx context.Context, loc *weirpb.Location) (from *weirpb.Deploy_Restore, err error) {
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	from = &weirpb.Deploy_Restore{Location: &weirpb.Location{Url: s.workerStorage()}}
	loc = s.localize(loc)
	if loc.Url != "" {
		from.Location, from.Manifest, err = checkpoint.Locate(ctx, s.urlOf(loc))
		return from, err
	}
	from.Location.Folder, from.Manifest, err = checkpoint.Find(ctx, s.storage, loc.Folder)
	if err != nil {
		err = fmt.Errorf("%s: %w", s.urlOf(loc), err)
	}
	return from, err
}

// discardSavepoint removes what a failed savepoint has written to its own folder.
func (s *Server) discardSavepoint(ctx context.Context, loc *weirpb.Location) {
	err := briefly(ctx, func(ctx context.Context) error {
		folder, err := storage.At(loc, s.storage)
		if err != nil {
			return err
		}
		return collector.PurgeUnfinished(ctx, folder)
	})
	if err != nil {
		s.log.Warn("could not remove the folder of a failed savepoint", zap.String("folder", s.urlOf(loc)), zap.Error(err))
	}
}
