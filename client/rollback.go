package client

import (
	"context"
	"crypto/rand"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/snapshot"
)

// PreviewRollback says what [Client.Rollback] would undo, and which output it would write again. The checkpoint
// zero stands for the one from before the latest upgrade or edit.
func (c *Client) PreviewRollback(ctx context.Context, name string, checkpoint uint64) (*weirpb.RollbackResponse, error) {
	request := &weirpb.RollbackRequest{Id: rand.Text(), Name: name, Checkpoint: checkpoint, DryRun: true}
	return call(ctx, c, func(l *leader) (*weirpb.RollbackResponse, error) { return l.Rollback(ctx, request) })
}

// Rollback returns a job to a checkpoint, and to the version that took it. It returns when that version has passed
// its trial, or fails when the job is back as it was. The patience is that of [SavepointOptions].
func (c *Client) Rollback(ctx context.Context, name string, checkpoint uint64, patience time.Duration) error {
	request := &weirpb.RollbackRequest{Id: rand.Text(), Name: name, Checkpoint: checkpoint, Patience: durationpb.New(patience)}
	_, err := call(ctx, c, func(l *leader) (*weirpb.RollbackResponse, error) { return l.Rollback(ctx, request) })
	return err
}

// Savepoints lists a job's savepoints, oldest first. It looks for the downloaded ones on this machine.
func (c *Client) Savepoints(ctx context.Context, name string) ([]*weirpb.SavepointStatus, error) {
	savepoints, err := c.KnownSavepoints(ctx, name)
	for _, s := range savepoints {
		if !s.Downloaded {
			continue
		}
		if err := snapshot.Describe(ctx, storage.Dir(s.Location), s); err != nil {
			s.Problem = "on this machine: " + err.Error()
		}
	}
	return savepoints, err
}

// KnownSavepoints is [Client.Savepoints] without the look at this machine, so a downloaded savepoint has no size.
func (c *Client) KnownSavepoints(ctx context.Context, name string) ([]*weirpb.SavepointStatus, error) {
	response, err := call(ctx, c, func(l *leader) (*weirpb.ListSavepointsResponse, error) {
		return l.ListSavepoints(ctx, &weirpb.JobRequest{Name: name})
	})
	return response.GetSavepoints(), err
}
