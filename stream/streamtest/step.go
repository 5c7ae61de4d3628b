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
	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/taskmanager/task"
)

// patience is how long a step goes on retrying a connection or a call.
const patience = 20 * time.Second

func (j *Job) mustStep(what string, barrier weirpb.Barrier_Kind, change func()) {
	j.t.Helper()
	if err := j.step(what, barrier, change); err != nil {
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
	if change(); err == nil && j.scenario.crashes {
		err = j.settleAndCrash(barrier)
	}
	if err == nil {
		err = j.settle(barrier)
	}
	if j.ended = err != nil || barrier == weirpb.Barrier_FINAL; j.ended || j.scenario.crashes {
		j.kill()
	}

	done := step{what, map[string]records{}}
	for _, s := range j.sinks {
		done.written[s.name()] = s.takeStep()
	}
	if j.steps = append(j.steps, done); err == nil {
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
func (j *Job) settle(barrier weirpb.Barrier_Kind) error {
	j.t.Helper()
	if j.attempt == nil {
		j.start()
	}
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
	graph := *j.graph
	setUp := graph.SetUp
	graph.SetUp = func(t *task.Task) {
		setUp(t)
		j.watchState(t.Operators()[0])
	}
	layout := j.scenario.layouts[j.starts%len(j.scenario.layouts)]
	j.starts, j.counted = j.starts+1, nil
	j.attempt = j.run.Start(&graph, layout.parallelism, layout.backend)
}

func (j *Job) kill() {
	if j.attempt != nil {
		j.attempt.Kill()
		j.attempt = nil
	}
}

func (j *Job) compile() {
	j.t.Helper()
	graph, err := stream.Compile(j.t.Name(), j.build, j.swaps...)
	if err != nil {
		j.t.Fatal(err)
	}
	j.graph = graph
	var loading []int
	for _, o := range graph.Plan.Operators {
		loading = append(loading, task.LoadingTasks(graph.Plan, o.Id)...)
	}
	for _, o := range graph.Plan.Operators {
		switch i := slices.IndexFunc(j.sources, func(s source) bool { return s.name() == o.Id }); {
		case i >= 0:
			j.sources[i].setLoading(slices.Contains(loading, int(o.Task)))
		case o.Kind == "Read":
			j.t.Fatalf("%s: the source %q would be read for real: replace it with streamtest.Input before the first step", o.Site, o.Id)
		case o.Kind == "Write" && !slices.ContainsFunc(j.sinks, func(s sink) bool { return s.name() == o.Id }):
			j.t.Fatalf("%s: the sink %q would be written for real: replace it with streamtest.Output before the first step", o.Site, o.Id)
		}
	}
}

// watchState counts the entries of a chain's head, the only operator in it that can have keyed state.
func (j *Job) watchState(head *task.Operator) {
	head.OnCheckpoint = append(head.OnCheckpoint, func(c *task.Checkpoint) error {
		if c.Kind == weirpb.Barrier_PERIODIC || j.storage.failing.Load() {
			return nil
		}
		entries := head.Entries()
		j.mu.Lock()
		defer j.mu.Unlock()
		for name, n := range entries {
			if n > 0 {
				j.entries[name] += n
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
