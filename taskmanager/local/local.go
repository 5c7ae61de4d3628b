// Package local runs a whole job in the calling process, for `go run`, debuggers
// and tests. It uses a cluster's coordinator and tasks, but has no etcd, no
// network and no failure detector to trip on a breakpoint.
package local

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/collector"
	"github.com/weirstream/weir/checkpoint/coordinator"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/internal/restart"
	"github.com/weirstream/weir/taskmanager/task"
	"github.com/weirstream/weir/taskmanager/worker"
)

// Options are what stays the same over a run.
type Options struct {
	// Dir is a folder for the run's local files, which the caller removes.
	Dir        string
	Storage    storage.Storage
	SecretsDir string
	Memory     int64
	// Interval is the time between periodic checkpoints.
	Interval time.Duration
	Skip     []string
	Now      func() time.Time
	Log      *zap.Logger
	// TrustsTimestamps is as in [task.Env].
	TrustsTimestamps bool
	// IgnoresAsks says that an operator cannot ask for a checkpoint, so that a test decides on all of them.
	IgnoresAsks bool
	// RewindTime, if set, is the time that the next attempt's restored watermarks go back to.
	RewindTime *timestamppb.Timestamp
}

// Run is a series of attempts, each of which starts from the last checkpoint of those before it.
type Run struct {
	Options
	id       string
	attempts uint32
	nextID   uint64
	last     *weirpb.File
	barrier  *weirpb.Barrier
	// trial is what a new version may drop. It is set from an upgrade until the next checkpoint.
	trial *plan.Drops
	// history has the fields that package restart keeps.
	history *weirpb.JobRecord
	// replays says that the latest attempt has failed on a record that the next may set aside.
	replays bool
}

// NewRun returns a run with no state.
func NewRun(options Options) *Run {
	return &Run{Options: options, id: strings.ToLower(rand.Text()[:12]), nextID: 1, history: &weirpb.JobRecord{}}
}

// Last returns the manifest of the last complete checkpoint, or nil. Call it
// after [Attempt.Checkpoint], or when no attempt is running.
func (r *Run) Last() *weirpb.File { return r.last }

// Upgrade says that the next attempts are of a new version, which may drop these states and fields. No
// attempt may be running, and the output of the last checkpoint must be committed.
func (r *Run) Upgrade(drop plan.Drops) {
	restart.ChangeVersion(r.history)
	if r.last != nil {
		r.trial = &drop
	}
}

// OnTrial reports whether no checkpoint has followed the last upgrade. Call it as you would [Run.Last].
func (r *Run) OnTrial() bool { return r.trial != nil }

// Start starts an attempt. The one before it must be done.
func (r *Run) Start(graph *task.Graph, parallelism int, backend weirpb.Backend) *Attempt {
	r.attempts++
	r.replays = false
	deploy := &weirpb.Deploy{
		Job: graph.Plan.Proto.Name, Run: r.id, Attempt: r.attempts, Workers: make([]string, parallelism),
		Backend: backend, Storage: &weirpb.Location{}, Skip: r.Skip, Suspects: slices.Clone(r.history.Suspects), RewindTime: r.RewindTime,
	}
	if r.last != nil {
		deploy.Restore = &weirpb.Deploy_Restore{Location: deploy.Storage, Manifest: r.last}
	}
	if r.trial != nil {
		deploy.Restore.Committed, deploy.DropState, deploy.DropField = true, r.trial.States, r.trial.Fields
	}
	ctx, cancel := context.WithCancel(context.Background())
	a := &Attempt{
		run: r, cancel: cancel, done: make(chan struct{}), events: make(chan *weirpb.Event, 64), requests: make(chan *request),
		coordinator: coordinator.New(coordinator.Attempt{
			Job: deploy.Job, Run: r.id, Number: r.attempts, Plan: graph.Plan, Parallelism: parallelism, Workers: 1,
			First: r.nextID, Restored: r.barrier, Interval: r.Interval, Backend: backend,
		}),
	}
	scratch := filepath.Join(r.Dir, "scratch")
	a.worker = worker.NewAttempt(worker.Config{
		Graph: graph, Deploy: deploy, Served: r.Storage,
		ScratchDir: scratch, CopiesDir: filepath.Join(r.Dir, "copies"), SecretsDir: r.SecretsDir, Memory: r.Memory,
		Now: r.Now, TrustsTimestamps: r.TrustsTimestamps, Log: r.Log,
		Send: func(event *weirpb.Event) {
			select {
			case a.events <- event:
			case <-ctx.Done():
			}
		},
	})
	go func() {
		defer close(a.done)
		defer os.RemoveAll(scratch)
		a.err = os.MkdirAll(scratch, 0o700)
		if a.err == nil {
			a.err = a.drive(ctx)
		}
	}()
	return a
}

// record makes a manifest the run's last checkpoint, and deletes what only earlier ones needed.
func (r *Run) record(ctx context.Context, name string, manifest *weirpb.Manifest, acks []*weirpb.Ack) error {
	file, err := checkpoint.WriteManifest(ctx, r.Storage, name, manifest)
	if err != nil {
		return err
	}
	r.last, r.barrier, r.trial = file, manifest.Barrier, nil
	restart.Checkpointed(r.history, acks, r.Now())

	err = collector.New(r.Storage).Collect(ctx, manifest.Barrier.Checkpoint, []*weirpb.File{file}, "")
	if _, lost := errors.AsType[*collector.LostError](err); lost {
		return nil // The job runs on without the lost file, and a restore that needs it reports it.
	}
	return err
}
