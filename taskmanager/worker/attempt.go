package worker

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/durationpb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/copies"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/eventtime"
	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/internal/trouble"
	"github.com/weirstream/weir/network"
	"github.com/weirstream/weir/state/heap"
	"github.com/weirstream/weir/taskmanager/task"
)

const statsInterval = 500 * time.Millisecond

// Config describes a share of an attempt.
type Config struct {
	Graph  *task.Graph
	Deploy *weirpb.Deploy
	// Followers is nil unless the worker has followed an earlier attempt.
	Followers *Followers
	// Mesh reaches the other workers. With none, this one runs every subtask.
	Mesh *network.Mesh
	// Served is the storage of locations that have no URL.
	Served storage.Storage

	ScratchDir, CopiesDir, SecretsDir string
	// Memory is the worker's share, and HostLimit what all workers of the host may use. Both are in bytes.
	Memory, HostLimit int64
	// SetMemoryLimit is Go's own, if the attempt has the process to itself.
	SetMemoryLimit func(int64) int64

	Now func() time.Time
	// TrustsTimestamps is as in [task.Env].
	TrustsTimestamps bool

	Log *zap.Logger
	// Send takes the events, one at a time.
	Send func(*weirpb.Event)
}

// Attempt is one worker's tasks.
type Attempt struct {
	Config
	env      *task.Env
	tasks    []*task.Task
	tally    tally
	troubles retry.Troubles
	commands chan *weirpb.Command
	done     chan struct{}
	// reporting keeps older statistics from being sent after newer ones.
	reporting sync.Mutex
	// serving is set once the tasks are set up.
	serving atomic.Pointer[serving]
}

// NewAttempt returns an attempt that is ready to run.
func NewAttempt(config Config) *Attempt {
	return &Attempt{Config: config, commands: make(chan *weirpb.Command, 16), done: make(chan struct{})}
}

// Handle passes on a command of the JobManager.
func (a *Attempt) Handle(command *weirpb.Command) {
	select {
	case a.commands <- command:
	case <-a.done:
	}
}

// Run runs the tasks until ctx ends or one fails, and then closes them.
func (a *Attempt) Run(ctx context.Context) {
	defer close(a.done)
	ctx, cancel := context.WithCancel(ctx)
	a.tally.begin(ctx, cancel, a.Send)

	var goroutines sync.WaitGroup
	defer goroutines.Wait()
	defer cancel()
	ready := make(chan struct{})
	goroutines.Go(func() {
		if err := a.prepare(ctx); err != nil {
			a.tally.fail(task.FailureOf(err))
			return
		}
		if ctx.Err() != nil {
			return
		}
		close(ready)
		a.serving.Store(&serving{a.Deploy.Run, a.Deploy.Attempt, a.tasks})
		for _, t := range a.tasks {
			goroutines.Go(func() { t.Execute(ctx) })
		}
		a.serve(ctx)
	})
	a.beat(ctx, ready)
}

// beat sends statistics, and ticks to the tasks once they are ready. The JobManager
// takes a worker that sends none for dead, so nothing here may wait for a disk.
func (a *Attempt) beat(ctx context.Context, ready <-chan struct{}) {
	ticks, stats := time.NewTicker(eventtime.TickInterval), time.NewTicker(statsInterval)
	defer ticks.Stop()
	defer stats.Stop()
	var tasks []*task.Task
	for {
		select {
		case <-ready:
			tasks, ready = a.tasks, nil
		case <-ticks.C:
			for _, t := range tasks {
				t.Tick()
			}
		case <-stats.C:
			a.sendStats(tasks)
		case <-ctx.Done():
			return
		}
	}
}

// serve passes commands to the tasks.
func (a *Attempt) serve(ctx context.Context) {
	for {
		select {
		case command := <-a.commands:
			a.obey(command)
		case <-ctx.Done():
			return
		}
	}
}

func (a *Attempt) obey(command *weirpb.Command) {
	switch c := command.Command.(type) {
	case *weirpb.Command_Trigger:
		for _, t := range a.tasks {
			t.Trigger(c.Trigger)
		}
	case *weirpb.Command_Pause:
		for _, t := range a.tasks {
			t.Pause(c.Pause)
		}
	case *weirpb.Command_Suspend:
		for _, t := range a.tasks {
			t.Suspend(c.Suspend)
		}
	case *weirpb.Command_Lost:
		a.env.Copies.NoteLost(c.Lost.Names)
	case *weirpb.Command_Complete:
		var keep []*weirpb.File
		for _, t := range a.tasks {
			keep = append(keep, t.Files()...)
		}
		// This comes before the commits, after which the next attempt may be using the same folder.
		a.prune(keep)
		// The last figures of a job are sent before it is known to have ended.
		a.sendStats(a.tasks)
		for _, t := range a.tasks {
			t.Complete(c.Complete)
		}
	}
}

var processStart = time.Now()

func (a *Attempt) sendStats(tasks []*task.Task) {
	a.reporting.Lock()
	defer a.reporting.Unlock()
	stats := &weirpb.Stats{Uptime: durationpb.New(time.Since(processStart))}
	stats.TroubleDetails = a.troubles.List()
	stats.Troubles = trouble.Sentences(stats.TroubleDetails)
	for _, t := range tasks {
		stats.Tasks = append(stats.Tasks, t.Stats())
	}
	a.tally.send(&weirpb.Event{Event: &weirpb.Event_Stats{Stats: stats}})
}

// dropParts frees what all subtasks of the job saved, once this worker's tasks have taken their shares of it.
func (a *Attempt) dropParts() {
	if snapshot := a.env.Restore.Snapshot; snapshot != nil {
		snapshot.Parts = nil
	}
}

// prepare makes the tasks, connects them and sets them up.
func (a *Attempt) prepare(ctx context.Context) error {
	d := a.Deploy
	store, err := storage.At(d.Storage, a.Served)
	if err != nil {
		return task.Fatal(err)
	}
	a.env = a.newEnv(store)
	a.env.Followers = a.Followers.handOver(d)
	a.tasks = slices.Concat(a.wire()...)
	a.tally.expect(a.tasks, a.dropParts)
	a.divideMemory()

	var connecting sync.WaitGroup
	defer connecting.Wait()
	if a.Mesh != nil {
		connecting.Go(func() {
			a.Mesh.Connect(ctx, fmt.Sprintf("%s/%d", d.Run, d.Attempt), func(err *network.LinkError) {
				a.tally.fail(&weirpb.Failure{Kind: weirpb.Failure_PEER, Message: err.Error(), Peer: err.Peer, Unreachable: err.Unreachable})
			})
		})
	}
	if err := a.checkMarker(ctx); err != nil {
		return err
	}
	if err := a.loadRestore(ctx); err != nil {
		return err
	}
	for _, t := range a.tasks {
		if !t.SetUp() {
			break
		}
	}
	return nil
}

func (a *Attempt) newEnv(store storage.Storage) *task.Env {
	d := a.Deploy
	return &task.Env{
		Graph: a.Graph, Job: d.Job, Run: d.Run, Attempt: d.Attempt, Parallelism: len(d.Workers), OnTrial: d.OnTrial,
		Storage: store, Copies: copies.New(store, a.CopiesDir, &a.troubles),
		NewBackend: heap.New, ScratchDir: a.ScratchDir, CopiesDir: a.CopiesDir, SecretsDir: a.SecretsDir, Skip: d.Skip, Suspects: d.Suspects,
		Now: a.Now, TrustsTimestamps: a.TrustsTimestamps, Log: a.Log, Troubles: &a.troubles, Report: a.tally.add,
	}
}
