package worker

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"
	"weak"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/eventtime"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/taskmanager/task"
)

// silence is a source that has nothing to read.
type silence struct{}

func (silence) Open() error                                  { return nil }
func (silence) ReadyFor(*weirpb.Barrier, time.Duration) bool { return true }
func (silence) Step(time.Time) bool                          { return false }
func (silence) Progress() eventtime.Progress                 { return eventtime.Start() }

var operatorState = &weirpb.State{Name: "state"}

// newConfig describes a job of one operator, which setUp can add to.
func newConfig(t *testing.T, setUp func(*task.Operator)) Config {
	return Config{
		Graph: &task.Graph{
			Plan: plan.Compile(&weirpb.Plan{Operators: []*weirpb.Operator{{Id: "in", States: []*weirpb.State{operatorState}}}}),
			SetUp: func(_ *plan.Task, add func(string) *task.Operator) {
				o := add("in")
				o.Parts.Source = silence{}
				setUp(o)
			},
		},
		Deploy: &weirpb.Deploy{Workers: []string{""}, Storage: &weirpb.Location{Folder: "run"}},
		Served: storage.Memory(), ScratchDir: t.TempDir(), CopiesDir: t.TempDir(), Now: time.Now, Log: zaptest.NewLogger(t),
	}
}

// run runs an attempt until the test ends. The function that it returns waits for an event.
func run(t *testing.T, config Config) (*Attempt, func(func(*weirpb.Event) bool) *weirpb.Event) {
	events := make(chan *weirpb.Event, 1000)
	config.Send = func(event *weirpb.Event) { events <- event }
	a := NewAttempt(config)
	var running sync.WaitGroup
	running.Go(func() { a.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return a, func(wanted func(*weirpb.Event) bool) *weirpb.Event {
		t.Helper()
		for patience := time.After(30 * time.Second); ; {
			select {
			case event := <-events:
				if wanted(event) {
					return event
				}
			case <-patience:
				t.Fatal("the event did not come")
			}
		}
	}
}

func isRunning(e *weirpb.Event) bool { return e.GetRunning() != nil }

func TestTheSnapshotsPartsAreFreedAfterTheRestore(t *testing.T) {
	var restored weak.Pointer[weirpb.OperatorState]
	config := newConfig(t, func(o *task.Operator) {
		o.Parts.States = []task.State{{State: operatorState, Restore: func(_ *weirpb.State, subtasks []*weirpb.OperatorState) error {
			restored = weak.Make(subtasks[0])
			return nil
		}}}
	})
	folder := storage.Sub(config.Served, "run")
	part, err := checkpoint.WritePart(t.Context(), folder, "part", &weirpb.Part{
		Operators: []*weirpb.OperatorSnapshot{{Operator: "in", States: []*weirpb.OperatorState{{Name: operatorState.Name}}}},
	})
	if err != nil {
		t.Fatal(err)
	}
	manifest, err := checkpoint.WriteManifest(t.Context(), folder, "manifest", &weirpb.Manifest{Plan: config.Graph.Plan.Proto, Parallelism: 1, Parts: []*weirpb.File{part}})
	if err != nil {
		t.Fatal(err)
	}
	config.Deploy.Restore = &weirpb.Deploy_Restore{Location: config.Deploy.Storage, Manifest: manifest}

	_, await := run(t, config)
	await(isRunning)
	runtime.GC()
	if restored == (weak.Pointer[weirpb.OperatorState]{}) || restored.Value() != nil {
		t.Error("the part was not restored, or is still in memory")
	}
}

func TestAWorkerThatIsSlowToPruneIsNotSilent(t *testing.T) {
	config := newConfig(t, func(*task.Operator) {})
	// Pruning fails, since its folder is a file, and then hangs in the warning about that.
	config.CopiesDir = filepath.Join(config.CopiesDir, "file")
	if err := os.WriteFile(config.CopiesDir, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	pruning := make(chan struct{})
	config.Log = config.Log.WithOptions(zap.Hooks(func(zapcore.Entry) error {
		close(pruning)
		<-t.Context().Done()
		return nil
	}))
	a, await := run(t, config)
	await(isRunning)
	a.Handle(&weirpb.Command{Command: &weirpb.Command_Complete{Complete: 1}})
	<-pruning
	since := time.Since(processStart)
	await(func(e *weirpb.Event) bool { return e.GetStats().GetUptime().AsDuration() > since })
}

func TestOnlyTheWorkersOwnDiskIsBlamedOnItsHost(t *testing.T) {
	for name, c := range map[string]struct {
		dir  func(Config) string
		kind weirpb.Failure_Kind
		host bool
	}{
		"a stage":         {func(c Config) string { return c.ScratchDir }, weirpb.Failure_RETRYABLE, true},
		"a local copy":    {func(c Config) string { return c.CopiesDir }, weirpb.Failure_JOB, true},
		"a sink's folder": {func(Config) string { return "/out" }, weirpb.Failure_JOB, false},
	} {
		t.Run(name, func(t *testing.T) {
			var config Config
			config = newConfig(t, func(o *task.Operator) {
				o.Hooks.Open = append(o.Hooks.Open, func(context.Context) error {
					return &task.Error{Kind: c.kind, Err: &fs.PathError{Op: "write", Path: filepath.Join(c.dir(config), "file"), Err: syscall.EIO}}
				})
			})
			_, await := run(t, config)
			failure := await(func(e *weirpb.Event) bool { return e.GetFailure() != nil }).GetFailure()
			if failure.Host != c.host || (failure.Kind == weirpb.Failure_RETRYABLE) != c.host {
				t.Errorf("got %v", failure)
			}
		})
	}
}
