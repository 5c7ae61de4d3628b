package worker

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest"
	"go.uber.org/zap/zaptest/observer"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/internal/datadir"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/taskmanager/task"
)

// A tape is a run of a job of one keyed operator, which has no input. Each checkpoint stores its own id under
// that key, so the state says which checkpoints it has been through.
type tape struct {
	t       *testing.T
	served  storage.Storage
	folder  storage.Storage
	backend weirpb.Backend
}

func eachBackend(t *testing.T, test func(*tape)) {
	datadir.IgnoreReserve()
	for _, backend := range []weirpb.Backend{weirpb.Backend_HEAP, weirpb.Backend_PEBBLE} {
		t.Run(backend.String(), func(t *testing.T) {
			served := checkpoint.GuardDeletions(storage.Memory())
			test(&tape{t, served, storage.Sub(served, "job/run"), backend})
		})
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A version is the job's code, and what its one subtask has done.
type version struct {
	Config
	// opened gets the ids in the state, as the operator opens.
	opened chan []uint64
	logged *observer.ObservedLogs
}

func (v version) tookOver() bool {
	return v.logged.FilterMessage("took over the follower's state").Len() > 0
}

// tapeVersion returns a version that stores the ids as values of type T.
func tapeVersion[T any](r *tape, wrap func(uint64) T, migrations ...state.Migration[T]) version {
	spec, key := state.Spec[T]{Name: "ids", Codec: must(codec.For[T]()), Migrations: migrations}, must(codec.KeyFor[uint64]())
	opened := make(chan []uint64, 1)
	declared := &weirpb.Operator{Id: "keep", KeySchema: key.Schema().String(), States: []*weirpb.State{spec.Describe(weirpb.State_VALUE)}}
	setUp := func(_ *plan.Task, add func(string) *task.Operator) {
		o := add("keep")
		o.Parts.Source, o.Parts.State = silence{}, state.NewTable(o.Place.Groups(), o.Clock, o.Fail)
		keys, ids := state.NewKeys(o.Parts.State, key), state.NewValue(o.Parts.State, spec)
		with := func(id uint64, do func()) {
			keys.Resolve([]uint64{id})
			keys.Select(0)
			do()
			keys.Deselect()
		}
		o.Hooks.Checkpoint = append(o.Hooks.Checkpoint, func(c *task.Checkpoint) error {
			with(c.ID(), func() { ids.Set(wrap(c.ID())) })
			return nil
		})
		o.Hooks.Open = append(o.Hooks.Open, func(context.Context) error {
			var found []uint64
			for id := range uint64(40) {
				with(id, func() {
					if _, ok := ids.Get(); ok {
						found = append(found, id)
					}
				})
			}
			opened <- found
			return nil
		})
	}
	core, logged := observer.New(zap.InfoLevel)
	log := zap.New(zapcore.NewTee(core, zaptest.NewLogger(r.t).Core()))
	return version{opened: opened, logged: logged, Config: Config{
		Graph:  &task.Graph{Plan: plan.Compile(&weirpb.Plan{Operators: []*weirpb.Operator{declared}}), SetUp: setUp},
		Served: r.served, ScratchDir: r.t.TempDir(), CopiesDir: r.t.TempDir(), Memory: 64 << 20, Now: time.Now, Log: log,
	}}
}

func (r *tape) plainVersion() version { return tapeVersion(r, func(id uint64) uint64 { return id }) }

func (r *tape) deployment(attempt uint32, from *weirpb.File) *weirpb.Deploy {
	d := &weirpb.Deploy{Attempt: attempt, Workers: []string{""}, Backend: r.backend, Storage: &weirpb.Location{Folder: "job/run"}}
	if from != nil {
		d.Restore = &weirpb.Deploy_Restore{Location: d.Storage, Manifest: from}
	}
	return d
}

// start runs an attempt. It returns the ids in its state, and a function that takes a followed checkpoint.
func (r *tape) start(v version, attempt uint32, from *weirpb.File) ([]uint64, func(id uint64) (*weirpb.File, *weirpb.Ack)) {
	v.Deploy = r.deployment(attempt, from)
	a, await := run(r.t, v.Config)
	await(isRunning)
	return <-v.opened, func(id uint64) (*weirpb.File, *weirpb.Ack) {
		barrier := &weirpb.Barrier{Checkpoint: id, Kind: weirpb.Barrier_PERIODIC, Followed: true}
		a.Handle(&weirpb.Command{Command: &weirpb.Command_Trigger{Trigger: barrier}})
		ack := await(func(e *weirpb.Event) bool { return e.GetAck() != nil }).GetAck()
		manifest := &weirpb.Manifest{Attempt: attempt, Barrier: barrier, Plan: v.Graph.Plan.Proto, Parallelism: 1, Parts: []*weirpb.File{ack.Part}}
		return must(checkpoint.WriteManifest(r.t.Context(), r.folder, checkpoint.FileName(id, attempt, "manifest"), manifest)), ack
	}
}

// follow gives a version followers, and returns a function that waits for one of their reports.
func (r *tape) follow(v *version, first *weirpb.File) func(func(*weirpb.Following) bool) *weirpb.Following {
	reports, config := make(chan *weirpb.Following, 1000), v.Config
	config.Send = func(e *weirpb.Event) { reports <- e.GetFollowing() }
	followers := NewFollowers(config, &weirpb.Follow{Expected: r.deployment(1, first), Name: checkpoint.FollowersName(1, 1)})
	v.Followers = followers
	var running sync.WaitGroup
	running.Go(func() { followers.Run(r.t.Context()) })
	r.t.Cleanup(running.Wait)
	return func(wanted func(*weirpb.Following) bool) *weirpb.Following {
		for patience := time.After(30 * time.Second); ; {
			select {
			case report := <-reports:
				if wanted(report) {
					return report
				}
			case <-patience:
				r.t.Fatal("the report did not come")
			}
		}
	}
}

func hasSaved(id uint64) func(*weirpb.Following) bool {
	return func(f *weirpb.Following) bool { return f.Saved == id }
}

func hasFailed(f *weirpb.Following) bool { return f.Failure != nil }

func isFollowers(name string) bool { return checkpoint.WrittenBy(checkpoint.AnyFollowers, name) }

func buildsOnFollowers(ack *weirpb.Ack) bool {
	return slices.ContainsFunc(ack.Needs, func(f *weirpb.File) bool { return isFollowers(f.Name) })
}

// followersFiles returns the names of all that followers have in storage.
func (r *tape) followersFiles() []string {
	return slices.DeleteFunc(must(checkpoint.Names(r.t.Context(), r.folder)), func(name string) bool { return !isFollowers(name) })
}

// reusesFollowersFiles reports whether a checkpoint has spared itself the upload of what followers have saved. Pebble may
// have compacted their tables away at any moment, so it must only not have uploaded one of them again.
func (r *tape) reusesFollowersFiles(ack *weirpb.Ack) bool {
	if r.backend == weirpb.Backend_HEAP {
		return buildsOnFollowers(ack)
	}
	saved := r.followersFiles()
	return !slices.ContainsFunc(ack.Needs, func(f *weirpb.File) bool {
		sameTable := func(name string) bool { return path.Ext(name) == ".sst" && path.Base(name) == path.Base(f.Name) }
		return !isFollowers(f.Name) && slices.ContainsFunc(saved, sameTable)
	})
}

func (r *tape) expect(what string, got []uint64, want ...uint64) {
	r.t.Helper()
	if !slices.Equal(got, want) {
		r.t.Fatalf("%s has the state of checkpoints %v, want %v", what, got, want)
	}
}

func TestFollowersCatchUpWithTheCheckpointInTheirDeploy(t *testing.T) {
	eachBackend(t, func(r *tape) {
		_, take := r.start(r.plainVersion(), 1, nil)
		first, _ := take(1)
		next := r.plainVersion()
		await := r.follow(&next, first)
		if report := await(hasSaved(1)); report.DoneBytes == 0 || report.DoneBytes > report.TotalBytes {
			r.t.Errorf("the followers report %v", report)
		}
		second, _ := take(2)
		next.Followers.Add(second)
		await(hasSaved(2))

		// They hear of the last checkpoint only from their Deploy.
		last, _ := take(3)
		ids, take := r.start(next, 2, last)
		r.expect("the next attempt", ids, 1, 2, 3)
		own, ack := take(5)
		if !next.tookOver() || !r.reusesFollowersFiles(ack) {
			r.t.Errorf("the followers' work is not used: the first checkpoint needs %v", ack.Needs)
		}
		ids, _ = r.start(r.plainVersion(), 3, own)
		r.expect("its first checkpoint", ids, 1, 2, 3, 5)
	})
}

func TestAStandbyKeepsOnlyItsLastSaveInServedStorage(t *testing.T) {
	eachBackend(t, func(r *tape) {
		last := uint64(4)
		if r.backend == weirpb.Backend_HEAP {
			last = 36 // It needs all its files until it has a chain of 32.
		}
		_, take := r.start(r.plainVersion(), 1, nil)
		latest, _ := take(1)
		standby := r.plainVersion()
		await := r.follow(&standby, latest)
		await(hasSaved(1))
		written := make(map[string]bool)
		for id := uint64(2); id <= last; id++ {
			for _, name := range r.followersFiles() {
				written[name] = true
			}
			latest, _ = take(id)
			standby.Followers.Add(latest)
			await(hasSaved(id))
		}
		left := r.followersFiles()
		for _, name := range left {
			delete(written, name)
			if id, _ := checkpoint.IDOf(name); id < last && strings.Contains(name, "MANIFEST") {
				r.t.Errorf("the standby has left %s", name)
			}
		}
		if len(written) == 0 || standby.logged.FilterMessageSnippet("could not delete").Len() > 0 {
			r.t.Errorf("the standby has not deleted its old files: %v", left)
		}

		// It has deleted nothing that its first checkpoint needs.
		want, take := r.start(standby, 2, latest)
		own, _ := take(last + 2)
		ids, _ := r.start(r.plainVersion(), 3, own)
		if len(want) != int(last) || !standby.tookOver() {
			r.t.Fatalf("the standby did not take over all state: %v", want)
		}
		r.expect("its first checkpoint", ids, append(want, last+2)...)
	})
}

func TestFollowersThatMissACheckpointAreNotUsed(t *testing.T) {
	eachBackend(t, func(r *tape) {
		_, take := r.start(r.plainVersion(), 1, nil)
		first, _ := take(1)
		next := r.plainVersion()
		r.follow(&next, first)(hasSaved(1))
		take(2)
		last, _ := take(3)
		ids, take := r.start(next, 2, last)
		r.expect("the next attempt", ids, 1, 2, 3)
		if _, ack := take(5); next.tookOver() || buildsOnFollowers(ack) {
			r.t.Errorf("the first checkpoint uses the followers' files: %v", ack.Needs)
		}
	})
}

func TestFollowersSayWhyTheyGiveUp(t *testing.T) {
	eachBackend(t, func(r *tape) {
		_, take := r.start(r.plainVersion(), 1, nil)
		first, _ := take(1)
		second, ack := take(2)
		expect := func(v version, kind weirpb.Failure_Kind, words string) {
			await := r.follow(&v, first)
			v.Followers.Add(second)
			if failure := await(hasFailed).Failure; failure.Kind != kind || !strings.Contains(failure.Message, words) {
				r.t.Errorf("got %v, want %v with %q", failure, kind, words)
			}
		}

		refuseTwo := must(state.Migrate(func(id uint64) (string, error) {
			if id == 2 {
				return "", errors.New("no twos")
			}
			return fmt.Sprint(id), nil
		}))
		expect(tapeVersion(r, func(id uint64) string { return fmt.Sprint(id) }, refuseTwo), weirpb.Failure_JOB, "no twos")

		for _, name := range must(checkpoint.Names(r.t.Context(), r.folder)) {
			if id, _ := checkpoint.IDOf(name); id == 2 && name != second.Name && name != ack.Part.Name {
				must(checkpoint.WriteObject(r.t.Context(), r.folder, name, []byte("rot")))
			}
		}
		expect(r.plainVersion(), weirpb.Failure_RETRYABLE, "snapshot file")
	})
}
