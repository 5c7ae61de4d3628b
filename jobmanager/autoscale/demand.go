package autoscale

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/jobmanager/flow"
)

const (
	// catchUp is the time in which a job should work off its lag.
	catchUp = 5 * time.Minute
	// A source that tells no lag, and is idle for less than restless of its time, is taken to have
	// guessedDemand times the input that it reads. The guess is bold, since each step pauses the job.
	restless      = 0.05
	guessedDemand = 3

	// A key with less than notableShare of a subtask's records cannot be told from chance in the subtask's small sample.
	notableShare = 0.2
	// A key that needs hotLoad of a subtask's time by itself is hot: no parallelism will give that subtask a fitting load.
	hotLoad = 0.8
)

// A demand is the work of one subtask, and how that work would spread over another number of subtasks.
type demand struct {
	subtask *flow.Subtask
	// busy is the share of its time that the subtask has worked, and load the share that it would need to keep up.
	busy, load float64
	// taskLoad is the sum of the loads of the task's subtasks.
	taskLoad float64
	// keyShare is the part of the load that comes from one key.
	keyShare float64
	// splits and taskSplits count the splits of a source's subtask and of all its subtasks. Both are zero if splits set no limit.
	splits, taskSplits int
}

func demandsOf(tasks []*flow.Task) (all []demand) {
	// read and offered are the records a second that each source has read, and would have to read to keep up.
	read, offered := make([]float64, len(tasks)), make([]float64, len(tasks))
	for _, t := range tasks {
		if t.IsSource() {
			read[t.Number], offered[t.Number] = inputOf(t)
		}
		var taskRead, taskOffered float64
		for _, source := range append(t.Upstream(), t) {
			taskRead, taskOffered = taskRead+read[source.Number], taskOffered+offered[source.Number]
		}
		factor := 1.0
		if taskRead > 0 {
			factor = taskOffered / taskRead
		}
		all = append(all, taskDemands(t, factor)...)
	}
	return all
}

// inputOf returns the records a second that a source has read, and those that it would have to read to keep up.
func inputOf(source *flow.Task) (read, offered float64) {
	var guess bool
	for _, s := range source.Subtasks {
		read += s.Recent.In
		lag, known := s.Lag(s.Stats_Task)
		earlierLag, wasKnown := s.Lag(s.Recent.Earlier)
		if known && wasKnown {
			offered += (lag-earlierLag)/s.Recent.Window.Seconds() + lag/catchUp.Seconds()
		} else {
			guess = guess || s.Recent.Idle < restless || s.SplitsWaiting
		}
	}
	if guess {
		return read, guessedDemand * read
	}
	return read, max(read+offered, 0)
}

// taskDemands returns the demands of a task that would have to handle factor times its records to keep up.
func taskDemands(t *flow.Task, factor float64) []demand {
	waitsAreWork := waitsForCalls(t)
	demands := make([]demand, len(t.Subtasks))
	var taskLoad float64
	var taskSplits int
	for i, s := range t.Subtasks {
		d := demand{subtask: s, busy: s.Recent.Busy}
		if waitsAreWork {
			d.busy += s.Recent.Backpressured
		}
		if waitsForReader(s) {
			d.busy += s.Recent.Idle
		}
		if s.HotKeyShare >= notableShare {
			d.keyShare = s.HotKeyShare
		}
		if s.Splits != nil && (*s.Splits > 0 || s.Recent.In > 0) {
			d.splits = max(int(*s.Splits), 1) // A split may have ended during the sample.
		}
		d.load = d.busy * factor
		demands[i], taskLoad, taskSplits = d, taskLoad+d.load, taskSplits+d.splits
	}
	for i := range demands {
		demands[i].taskLoad, demands[i].taskSplits = taskLoad, taskSplits
	}
	return demands
}

// waitsForCalls reports whether a task's backpressure comes from its own MapAsync, of which each subtask has its own calls.
func waitsForCalls(t *flow.Task) bool {
	return slices.ContainsFunc(t.Operators, func(o *plan.Operator) bool { return o.Kind == "MapAsync" }) &&
		!slices.ContainsFunc(flow.Subtasks(t.Downstream()), func(s *flow.Subtask) bool { return s.Recent.Idle < 1-bottleneckShare })
}

// waitsForReader reports whether a source's subtask has input waiting. It is then idle only while its
// reader fetches and decodes records, on another goroutine.
func waitsForReader(s *flow.Subtask) bool {
	lag, _ := s.Lag(s.Stats_Task)
	return s.Recent.In > 0 && (s.SplitsWaiting || lag > s.Recent.In*s.Recent.Window.Seconds())
}

// loadAt returns the load that this work would give the busiest of n subtasks. It never rises with n.
func (d demand) loadAt(n int) float64 {
	spread := float64(len(d.subtask.Of.Subtasks)) / float64(n)
	load := d.load * (d.keyShare + (1-d.keyShare)*spread)
	if d.splits > 0 {
		load = d.leastLoad() * math.Ceil(float64(d.taskSplits)/float64(n))
	}
	return max(load, d.taskLoad/float64(n))
}

// leastLoad returns the part of the load that no parallelism can spread: that of one split, or of one key.
func (d demand) leastLoad() float64 {
	if d.splits > 0 {
		return d.load / float64(d.splits)
	}
	return d.load * d.keyShare
}

// goal returns the lowest load that is worth growing for.
func (d demand) goal() float64 {
	switch least := d.leastLoad(); {
	case d.splits > 0:
		return max(least, aim)
	case least >= hotLoad:
		// Once the hot key is half of its subtask's work, more subtasks gain little.
		return 2 * least
	default:
		return max(least+overloaded-hotLoad, aim)
	}
}

// describeLimit says why the goal is above the aim.
func (d demand) describeLimit() string {
	if d.splits > 0 {
		return fmt.Sprintf("%q has too few splits for more readers (%d)", d.subtask.Of.Head().Id, d.taskSplits)
	}
	return fmt.Sprintf("the key %s is hot, and more subtasks cannot share it", d.subtask.HotKey)
}
