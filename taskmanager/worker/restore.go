package worker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/copies"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/taskmanager/task"
)

// checkMarker proves that this worker sees the same storage as the JobManager.
// Otherwise its checkpoints would complete, and be lost with its machine.
func (a *Attempt) checkMarker(ctx context.Context) error {
	if a.Deploy.Marker == nil {
		return nil
	}
	err := checkpoint.Retry(ctx, &a.troubles, "read the storage's marker", func(ctx context.Context) error {
		_, err := checkpoint.ReadObject(ctx, a.env.Storage, a.Deploy.Marker)
		return err
	})
	if _, differs := errors.AsType[*checkpoint.DamageError](err); differs {
		host, _ := os.Hostname()
		return task.HostError{Err: task.Fatal(fmt.Errorf("host %s does not see the JobManager's files in %s: checkpoint storage must be the same on every host (%w)",
			host, a.Deploy.Storage.GetUrl(), err))}
	}
	return err
}

// loadRestore reads the manifest and parts of the snapshot to start from.
func (a *Attempt) loadRestore(ctx context.Context) error {
	from := a.Deploy.Restore
	if from == nil {
		return nil
	}
	store, err := storage.At(from.Location, a.Served)
	if err != nil {
		return task.Fatal(err)
	}
	restore := a.restoreSettings()
	err = checkpoint.Retry(ctx, &a.troubles, "read the snapshot", func(ctx context.Context) (err error) {
		restore.Snapshot, err = checkpoint.ReadShare(ctx, store, from.Manifest, a.share())
		return err
	})
	if err != nil {
		return err
	}
	drop := plan.Drops{States: a.Deploy.DropState, Fields: a.Deploy.DropField}
	if err := plan.CompareAll(restore.Snapshot.Stored, a.Graph.Plan, drop, from.Committed).Err(); err != nil {
		return task.Fatal(err)
	}
	own := a.restoresOwnCheckpoint()
	// A run that completes another stands in for it, and so does no more than it had left to do.
	restore.SameRun = own || from.Ended
	restore.Copies = a.env.Copies
	if !own {
		restore.Copies = copies.New(store, a.restoreDir(), &a.troubles)
	}
	a.env.Restore = restore
	return nil
}

// restoreSettings returns what the Deploy says of a restore, beside the snapshot.
func (a *Attempt) restoreSettings() task.Restore {
	restore := task.Restore{Committed: a.Deploy.Restore.GetCommitted(), RolledBack: a.Deploy.Restore.GetRolledBack(), Dropped: a.Deploy.DropState}
	if to := a.Deploy.RewindTime; to != nil {
		restore.RewindTo = new(to.AsTime().UnixMicro())
	}
	return restore
}

func (a *Attempt) restoresOwnCheckpoint() bool {
	return proto.Equal(a.Deploy.Restore.GetLocation(), a.Deploy.Storage)
}

// share returns the subtasks that this worker runs.
func (a *Attempt) share() checkpoint.Share {
	// A new version is on trial until it has a checkpoint of its own.
	share := checkpoint.Share{Parallelism: len(a.Deploy.Workers), SameVersion: a.restoresOwnCheckpoint() && !a.Deploy.OnTrial}
	for subtask, address := range a.Deploy.Workers {
		if a.Mesh == nil || address == a.Mesh.Address() {
			share.Subtasks = append(share.Subtasks, subtask)
		}
	}
	return share
}

func (a *Attempt) restoreDir() string { return filepath.Join(a.ScratchDir, "restore") }

// prune removes the local copies that a complete checkpoint has made needless.
func (a *Attempt) prune(keep []*weirpb.File) {
	if err := errors.Join(a.env.Copies.Prune(keep), os.RemoveAll(a.restoreDir())); err != nil {
		a.Log.Warn("could not remove old local copies", zap.Error(err))
	}
}
