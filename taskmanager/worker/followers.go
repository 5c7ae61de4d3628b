package worker

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/copies"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/datadir"
	"github.com/weirstream/weir/taskmanager/task"
)

// diskInterval is how often followers check that they leave room on the disk. Its reserve takes far longer to fill.
const diskInterval = 20 * time.Millisecond

// Followers are the [task.Follower]s of one worker: one for each keyed task of each of its subtasks.
// Give them to the worker's [Attempt] once that is deployed.
type Followers struct {
	// standIn is an attempt that never runs. It has the settings, and divides the memory as the real one will.
	standIn *Attempt
	name    string
	// runCopiesDir is the folder of local copies that the running attempt uses.
	runCopiesDir string
	traffic      *meteredStorage

	// byTask does not change once setUp is closed.
	byTask map[string]*task.Follower
	setUp  chan struct{}
	// changed asks for a report.
	changed chan struct{}
	// stop is closed when the followers must all end. deployed is closed when they must report no more.
	stop, deployed chan struct{}
	stopOnce       sync.Once

	mu sync.Mutex
	// early holds the manifests that came before the followers were set up, and latest is the last that came.
	early   []*weirpb.File
	latest  *weirpb.File
	failure *weirpb.Failure
}

// NewFollowers returns followers that are ready to run. The config's Deploy is not used.
func NewFollowers(config Config, follow *weirpb.Follow) *Followers {
	first := follow.Expected.GetRestore().GetManifest()
	f := &Followers{
		name: follow.Name, runCopiesDir: config.CopiesDir, traffic: &meteredStorage{}, early: []*weirpb.File{first}, latest: first,
		byTask: map[string]*task.Follower{}, setUp: make(chan struct{}), changed: make(chan struct{}, 1),
		stop: make(chan struct{}), deployed: make(chan struct{}),
	}
	config.Deploy = follow.Expected
	config.ScratchDir = filepath.Join(config.ScratchDir, "followers")
	config.CopiesDir = filepath.Join(config.ScratchDir, "fetched")
	f.standIn = NewAttempt(config)
	return f
}

// Add queues the next checkpoint to follow.
func (f *Followers) Add(manifest *weirpb.File) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.latest = manifest
	if f.early != nil {
		f.early = append(f.early, manifest)
		return
	}
	for _, follower := range f.byTask {
		follower.Add(manifest)
	}
	f.askForReport()
}

// Run returns when ctx ends, or when every follower has failed or been taken over and the worker is deployed.
func (f *Followers) Run(ctx context.Context) {
	var helpers, following sync.WaitGroup
	defer helpers.Wait()
	helpers.Go(func() { f.report(ctx) })
	if err := f.prepare(); err != nil {
		f.fail(task.FailureOf(task.Retryable(err)))
	}
	close(f.setUp)

	untilStop, cancel := context.WithCancel(ctx)
	defer cancel()
	helpers.Go(func() {
		defer cancel()
		f.tendDisk(untilStop)
	})
	for _, follower := range f.byTask {
		following.Go(func() { follower.Run(untilStop) })
	}
	following.Wait()
	_ = os.RemoveAll(f.standIn.CopiesDir) // The folder goes with the worker's at the latest.
}

// prepare sets the followers up, and gives them the manifests that have come.
func (f *Followers) prepare() error {
	a, d := f.standIn, f.standIn.Deploy
	var err error
	f.traffic.Storage, err = storage.At(d.Storage, a.Served)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(a.ScratchDir, 0o700); err != nil {
		return err
	}
	if err := copies.Link(f.runCopiesDir, a.CopiesDir); err != nil {
		return err
	}
	a.env = a.newEnv(f.traffic)
	a.env.Restore = a.restoreSettings()
	a.env.Restore.Copies = a.env.Copies
	a.env.Report = func(_ *task.Task, event *weirpb.Event) {
		if failure := event.GetFailure(); failure != nil {
			f.fail(failure)
		}
	}
	for _, index := range a.share().Subtasks {
		a.tasks = append(a.tasks, looseSlot(a.env, index)...)
	}
	a.divideMemory()
	for _, t := range a.tasks {
		if t.Plan().Head().Keyed() && t.SetUp() {
			f.byTask[t.Name()] = task.NewFollower(t, f.name, f.askForReport)
		}
	}
	a.tasks = nil

	f.mu.Lock()
	defer f.mu.Unlock()
	for _, follower := range f.byTask {
		for _, manifest := range f.early {
			follower.Add(manifest)
		}
	}
	f.early = nil
	f.askForReport()
	return nil
}

// looseSlot returns the tasks of a slot, with outlets that lead nowhere. Operators look for those as they are set up.
func looseSlot(env *task.Env, index int) []*task.Task {
	slot := task.NewSlot(env, index)
	for _, t := range slot {
		for _, c := range t.Plan().ChannelsFrom(index, env.Parallelism) {
			t.AddOutlet(c)
		}
	}
	return slot
}

func (f *Followers) askForReport() {
	select {
	case f.changed <- struct{}{}:
	default:
	}
}

// fail gives up. Until the worker is deployed, one follower's failure ends them all.
func (f *Followers) fail(failure *weirpb.Failure) {
	f.standIn.Log.Warn("a follower has failed", zap.String("reason", failure.Message))
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failure == nil {
		f.failure = failure
	}
	select {
	case <-f.deployed:
	default:
		f.stopAll()
	}
	f.askForReport()
}

func (f *Followers) stopAll() { f.stopOnce.Do(func() { close(f.stop) }) }

// tendDisk removes the downloads that all followers have finished with, and fails the followers before they
// take the room that a running job needs. It returns when they must end.
func (f *Followers) tendDisk(ctx context.Context) {
	ticks := time.NewTicker(diskInterval)
	defer ticks.Stop()
	var pruned uint64
	for check, deployed := ticks.C, f.deployed; ; {
		select {
		case <-ctx.Done():
			return
		case <-f.stop:
			return
		case <-deployed:
			check, deployed = nil, nil // The job is theirs now.
		case <-check:
			if err := datadir.CheckReserve(f.standIn.ScratchDir); err != nil {
				f.fail(task.FailureOf(task.Fatal(fmt.Errorf("a second copy of the state does not fit: %w", err))))
			}
			if applied := f.applied(); applied > pruned {
				pruned = applied
				// Keeping only a file that does not exist removes all copies up to its checkpoint.
				_ = f.standIn.env.Copies.Prune([]*weirpb.File{{Name: checkpoint.FileName(applied, 0, "none")}})
			}
		}
	}
}

// applied returns the latest checkpoint that every follower has applied. The followers must be set up.
func (f *Followers) applied() uint64 {
	least := f.latestID()
	for _, follower := range f.byTask {
		least = min(least, follower.Applied())
	}
	return least
}

func (f *Followers) latestID() uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	id, _ := checkpoint.IDOf(f.latest.GetName())
	return id
}

// report tells the JobManager how far the followers are, until the worker is deployed. The JobManager takes
// a follower that sends nothing for dead, so nothing here may wait for a disk.
func (f *Followers) report(ctx context.Context) {
	ticks := time.NewTicker(statsInterval)
	defer ticks.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-f.deployed:
			return
		case <-ticks.C:
		case <-f.changed:
		}
		f.standIn.Send(&weirpb.Event{Event: &weirpb.Event_Following{Following: f.describe()}})
	}
}

func (f *Followers) describe() *weirpb.Following {
	f.mu.Lock()
	failure, ready := f.failure, f.early == nil
	f.mu.Unlock()
	if failure != nil || !ready {
		return &weirpb.Following{Failure: failure}
	}
	latest := f.latestID()
	report := &weirpb.Following{Applied: latest, Saved: latest}
	var loaded, absent int64
	for _, follower := range f.byTask {
		p := follower.Progress()
		report.Applied, report.Saved = min(report.Applied, p.Applied), min(report.Saved, p.Saved)
		report.TotalBytes, report.Headway = report.TotalBytes+p.Share, report.Headway || p.Headway
		loaded, absent = loaded+p.Loaded, absent+p.Absent
	}
	// The first checkpoint is downloaded, loaded and stored. Each byte of those three steps counts the same.
	total, downloaded := report.TotalBytes, min(f.traffic.read.Load(), absent)
	if report.Applied != 0 {
		downloaded = absent
	}
	done := downloaded + loaded + min(f.traffic.written.Load(), total)
	report.DoneBytes = int64(float64(total) * float64(done) / float64(max(absent+2*total, 1)))
	return report
}

// handOver has the followers catch up with the checkpoint that an attempt starts from, and returns them by task.
// It ends them, and returns none, if they have followed for another kind of attempt. Followers may be nil.
func (f *Followers) handOver(d *weirpb.Deploy) map[string]*task.Follower {
	if f == nil {
		return nil
	}
	<-f.setUp
	f.mu.Lock()
	close(f.deployed)
	latest := f.latest
	f.mu.Unlock()
	if e := f.standIn.Deploy; d.Backend != e.Backend || !slices.Equal(d.Workers, e.Workers) || !slices.Equal(d.DropState, e.DropState) ||
		!proto.Equal(d.RewindTime, e.RewindTime) || !proto.Equal(d.Restore.GetLocation(), e.Restore.GetLocation()) {
		f.stopAll()
		return nil
	}
	if !proto.Equal(d.Restore.Manifest, latest) {
		f.Add(d.Restore.Manifest)
	}
	for _, follower := range f.byTask {
		follower.Finish()
	}
	return f.byTask
}
