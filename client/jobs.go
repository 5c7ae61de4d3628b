package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"path"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
)

// Cluster returns the leader, the TaskManagers and their slots.
func (c *Client) Cluster(ctx context.Context) (*weirpb.ClusterStatus, error) {
	return call(ctx, c, func(l *leader) (*weirpb.ClusterStatus, error) { return l.cluster, nil })
}

// Jobs returns a summary of each job, sorted by name.
func (c *Client) Jobs(ctx context.Context) ([]*weirpb.JobStatus, error) {
	response, err := call(ctx, c, func(l *leader) (*weirpb.ListJobsResponse, error) {
		return l.ListJobs(ctx, &weirpb.ListJobsRequest{})
	})
	return response.GetJobs(), err
}

// Status returns all that is known of a job.
func (c *Client) Status(ctx context.Context, name string) (*weirpb.JobStatus, error) {
	return call(ctx, c, func(l *leader) (*weirpb.JobStatus, error) { return l.GetJob(ctx, &weirpb.JobRequest{Name: name}) })
}

// History returns what the leader has measured of a job in the last hour, or in the last day.
func (c *Client) History(ctx context.Context, name string, day bool) (*weirpb.History, error) {
	return call(ctx, c, func(l *leader) (*weirpb.History, error) {
		return l.GetHistory(ctx, &weirpb.HistoryRequest{Name: name, Day: day})
	})
}

// Watch passes a job's status to done whenever it changes, and twice a second
// otherwise, until done returns true. It returns that last status.
func (c *Client) Watch(ctx context.Context, name string, done func(*weirpb.JobStatus) bool) (*weirpb.JobStatus, error) {
	return call(ctx, c, func(l *leader) (*weirpb.JobStatus, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := l.WatchJob(ctx, &weirpb.JobRequest{Name: name})
		for err == nil {
			var job *weirpb.JobStatus
			job, err = stream.Recv()
			if err == nil && done(job) {
				return job, nil
			}
		}
		if errors.Is(err, io.EOF) {
			err = fmt.Errorf("the JobManager stopped reporting on job %q", name)
		}
		return nil, err
	})
}

// Ended reports whether a job is in a state that only a command can change.
func Ended(job *weirpb.JobStatus) bool {
	switch job.GetState() {
	case weirpb.JobState_STOPPED, weirpb.JobState_FINISHED, weirpb.JobState_FAILED, weirpb.JobState_CANCELED:
		return true
	}
	return false
}

// Cancel ends a job at once, and keeps its checkpoints.
func (c *Client) Cancel(ctx context.Context, name string) (*weirpb.JobStatus, error) {
	return call(ctx, c, func(l *leader) (*weirpb.JobStatus, error) { return l.Cancel(ctx, &weirpb.JobRequest{Name: name}) })
}

// Resume starts a failed, stopped or canceled job from its last checkpoint.
// Skip holds positions of records to leave out, as a failure gave them.
func (c *Client) Resume(ctx context.Context, name string, skip ...string) (*weirpb.JobStatus, error) {
	request := &weirpb.ResumeRequest{Id: rand.Text(), Name: name, Skip: skip}
	return call(ctx, c, func(l *leader) (*weirpb.JobStatus, error) { return l.Resume(ctx, request) })
}

// Rescale returns when a job runs at another parallelism.
func (c *Client) Rescale(ctx context.Context, name string, parallelism uint32) (*weirpb.JobStatus, error) {
	return c.RescaleWithPatience(ctx, name, parallelism, 0)
}

// RescaleWithPatience is [Client.Rescale] with the patience of [SavepointOptions].
func (c *Client) RescaleWithPatience(ctx context.Context, name string, parallelism uint32, patience time.Duration) (*weirpb.JobStatus, error) {
	return c.RescaleWith(ctx, name, RescaleOptions{Parallelism: parallelism, Patience: patience})
}

// RescaleOptions are the settings that a rescale can change. They mean what they do in a [Job].
type RescaleOptions struct {
	Parallelism, MaxParallelism uint32
	Standby                     *bool
	Patience                    time.Duration
}

// RescaleWith is [Client.Rescale] with all its options.
func (c *Client) RescaleWith(ctx context.Context, name string, options RescaleOptions) (*weirpb.JobStatus, error) {
	request := &weirpb.RescaleRequest{
		Name: name, Parallelism: options.Parallelism, MaxParallelism: options.MaxParallelism,
		Standby: options.Standby, Patience: durationpb.New(options.Patience),
	}
	return call(ctx, c, func(l *leader) (*weirpb.JobStatus, error) { return l.Rescale(ctx, request) })
}

// Delete removes a job that has ended, with its checkpoints but not its savepoints.
// It refuses a job whose sinks have output in open files.
func (c *Client) Delete(ctx context.Context, name string) error {
	return c.DeleteWith(ctx, name, DeleteOptions{})
}

// DeleteOptions adjust [Client.DeleteWith].
type DeleteOptions struct {
	// DiscardOutput gives up the output that a failed or canceled job has in open files.
	DiscardOutput bool
}

// DeleteWith is [Client.Delete] with options.
func (c *Client) DeleteWith(ctx context.Context, name string, options DeleteOptions) error {
	tries := 0
	_, err := call(ctx, c, func(l *leader) (*weirpb.DeleteResponse, error) {
		tries++
		return l.Delete(ctx, &weirpb.JobRequest{Name: name, DiscardOutput: options.DiscardOutput})
	})
	if tries > 1 && errors.Is(err, ErrNotFound) {
		return nil // A leader was lost after it had taken the request.
	}
	return err
}

// Profile returns a pprof profile of the worker that runs a subtask. The kind is
// "cpu", which lasts for duration, or the name of a [runtime/pprof] profile.
func (c *Client) Profile(ctx context.Context, name string, subtask uint32, kind string, duration time.Duration) ([]byte, error) {
	response, err := call(ctx, c, func(l *leader) (*weirpb.ProfileResponse, error) {
		return l.Profile(ctx, &weirpb.ProfileRequest{Name: name, Subtask: subtask, Kind: kind, Duration: durationpb.New(duration)})
	})
	return response.GetData(), err
}

// LastCheckpoint returns a job's newest completed checkpoint, and the storage
// that holds it. A running job deletes it once enough newer ones are complete.
func (c *Client) LastCheckpoint(ctx context.Context, name string) (s storage.Storage, manifest *weirpb.File, err error) {
	job, err := call(ctx, c, func(l *leader) (*weirpb.JobStatus, error) {
		s = l.storage
		return l.GetJob(ctx, &weirpb.JobRequest{Name: name})
	})
	if err != nil {
		return nil, nil, err
	}
	if len(job.Retained) == 0 {
		return nil, nil, fmt.Errorf("job %q has no completed checkpoint yet", name)
	}
	return storage.Sub(s, job.Folder), job.Retained[len(job.Retained)-1].Manifest, nil
}

// CheckpointURL returns where one of a job's retained checkpoints is, for [Job.From].
func CheckpointURL(job *weirpb.JobStatus, retained *weirpb.Completed) string {
	return job.FolderUrl + "/" + path.Dir(retained.GetManifest().GetName())
}
