package streamtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/stream/graph"
	"github.com/weirstream/weir/taskmanager/task"
)

// patience is how long a step goes on retrying a connection or a call.
const patience = 20 * time.Second

func (j *Job) mustStep(what string, barrier weirpb.Barrier_Kind, change func()) {
	j.t.Helper()
	if err := j.step(what, barrier, change); err != nil && !j.trying {
		j.t.Fatalf("%s: the job failed: %v", what, err)
	}
}

// step makes a change to the inputs or the clock, and has the job work it off. It returns the job's failure.
func (j *Job) step(what string, barrier weirpb.Barrier_Kind, change func()) error {
	j.t.Helper()
	if j.ended {
		j.t.Fatalf("%s: the job has ended", what)
	}
	var err error
	if j.starts == 0 {
		// Broadcast tables finish their first load, and OnOpen hooks see the clock as it starts.
		err = j.settle(weirpb.Barrier_SETTLED)
	}
	change()
	if err == nil && j.scenario.crashes {
		err = j.settleAndCrash(barrier)
	}
	if err == nil {
		err = j.settle(barrier)
	}
	j.barrier, j.failure = barrier, err
	j.ended = err != nil || barrier == weirpb.Barrier_FINAL
	if j.ended || j.scenario.crashes {
		j.kill()
	}

	done := step{what, map[string]records{}}
	for _, s := range j.sinks {
		done.written[s.name()] = s.takeStep()
	}
	j.steps = append(j.steps, done)
	if err == nil {
		j.compare()
	}
	return err
}

// settleAndCrash does all of a step's work, and loses it.
func (j *Job) settleAndCrash(barrier weirpb.Barrier_Kind) error {
	j.storage.failing.Store(true)
	defer j.storage.failing.Store(false)
	defer j.kill()
	if err := j.settle(barrier); !errors.Is(err, errCrash) {
		return cmp.Or(err, errors.New("streamtest: a checkpoint completed in spite of a crash"))
	}
	return nil
}

// settle has the job read all its input and take a checkpoint, which fires all that is due.
// It restarts the job for as long as a record is to be set aside, or the restart policy allows.
func (j *Job) settle(barrier weirpb.Barrier_Kind) error {
	j.t.Helper()
	if j.attempt == nil {
		j.starts++
		j.start()
	}
	err := j.settleAttempt(barrier)
	for j.run.Restarts(err, j.graph.Plan.Proto.RestartPolicy) {
		j.restarts++
		j.kill()
		j.start()
		err = j.settleAttempt(barrier)
	}
	return err
}

func (j *Job) settleAttempt(barrier weirpb.Barrier_Kind) error {
	attempt := j.attempt
	stuck := make(chan []string, 1)
	defer time.AfterFunc(patience, func() {
		if troubles := attempt.Stats().GetTroubles(); len(troubles) > 0 {
			stuck <- troubles
			attempt.Kill()
		}
	}).Stop()

	j.mu.Lock()
	j.entries = map[string]int{}
	j.mu.Unlock()
	for _, s := range j.sources {
		s.feed(attempt.Done())
	}
	err := attempt.Checkpoint(barrier)
	if len(stuck) > 0 {
		return fmt.Errorf("still retrying after %v: %s", patience, strings.Join(<-stuck, "; "))
	} else if err != nil {
		return err
	}
	for _, s := range j.sinks {
		s.commit()
	}
	j.count(j.counted, -1)
	j.counted = attempt.Stats()
	j.count(j.counted, +1)
	return nil
}

func (j *Job) count(stats *weirpb.Stats, sign int64) {
	for _, t := range stats.GetTasks() {
		for _, c := range t.Counters {
			if !c.Gauge {
				j.counts[c.Operator+"/"+c.Name] += sign * c.Value
			}
		}
	}
}

// start builds the job anew, as a fresh process would, and starts it from its last checkpoint.
func (j *Job) start() {
	j.t.Helper()
	j.compile()
	for _, s := range j.sinks {
		s.abort()
	}
	setUp := j.graph.SetUp
	watched := &task.Graph{Plan: j.graph.Plan, SetUp: func(t *plan.Task, add func(string) *task.Operator) {
		var operators []*task.Operator
		setUp(t, func(id string) *task.Operator {
			operators = append(operators, add(id))
			return operators[len(operators)-1]
		})
		j.watchState(operators[0])
	}}
	layout := j.scenario.layouts[(j.starts-1)%len(j.scenario.layouts)]
	j.counted = nil
	j.attempt = j.run.Start(watched, layout.parallelism, layout.backend)
}

func (j *Job) kill() {
	if j.attempt != nil {
		j.attempt.Kill()
		j.attempt = nil
	}
}

func (j *Job) compile() {
	j.t.Helper()
	compiled, built, err := j.compileVersion(j.build)
	if err != nil {
		j.t.Fatal(err)
	}
	j.graph, j.built = compiled, built
	var loading []*plan.Task
	for _, o := range compiled.Plan.Operators {
		loading = append(loading, o.TableFeeders()...)
	}
	for _, o := range compiled.Plan.Operators {
		switch i := slices.IndexFunc(j.sources, func(s source) bool { return s.name() == o.Id }); {
		case i >= 0:
			j.sources[i].setLoading(slices.Contains(loading, o.Chain))
		case o.Kind == "Read":
			j.t.Fatalf("%s: the source %q would be read for real: replace it with streamtest.Input before the first step", o.Site, o.Id)
		case o.Kind == "Write" && !slices.ContainsFunc(j.sinks, func(s sink) bool { return s.name() == o.Id }):
			j.t.Fatalf("%s: the sink %q would be written for real: replace it with streamtest.Output before the first step", o.Site, o.Id)
		}
	}
}

func (j *Job) compileVersion(build func(*stream.Job)) (compiled *task.Graph, built *graph.Graph, err error) {
	compiled, err = graph.Compile(j.t.Name(), j.swaps, func(g *graph.Graph) {
		built = g
		build((*stream.Job)(g))
	})
	return compiled, built, err
}

// watchState counts the entries of a chain's head, the only operator in it that can have keyed state.
func (j *Job) watchState(head *task.Operator) {
	head.Hooks.Checkpoint = append(head.Hooks.Checkpoint, func(c *task.Checkpoint) error {
		if head.Parts.State == nil || c.Periodic() || j.storage.failing.Load() {
			return nil
		}
		entries := head.Parts.State.Entries()
		j.mu.Lock()
		defer j.mu.Unlock()
		for name, n := range entries {
			if n > 0 {
				j.entries[head.ID+"/"+name] += n
			}
		}
		return nil
	})
}

var errCrash = errors.New("crashed by the test")

// failingStorage can refuse a manifest, which crashes the job at the last moment before its checkpoint completes.
type failingStorage struct {
	storage.Storage
	failing atomic.Bool
}

func (s *failingStorage) Put(ctx context.Context, name string, r io.Reader, size int64) error {
	if s.failing.Load() && strings.HasSuffix(name, "/manifest") {
		return errCrash
	}
	return s.Storage.Put(ctx, name, r, size)
}
