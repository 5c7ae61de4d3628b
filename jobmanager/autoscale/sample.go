package autoscale

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/jobmanager/flow"
)

// A load is the share of its time that a subtask would need to keep up. It is above 1 if the subtask falls behind.
const (
	// aim is the highest load that a step should leave.
	aim = 0.7
	// overloaded is the load at which a job should grow.
	overloaded = 0.9
	// A growth must divide the highest load by at least worthwhileGain.
	worthwhileGain = 1.15
)

const (
	// A subtask that is busy for bottleneckShare of its time may be what holds the job up.
	bottleneckShare = 0.6
	// A source that is backpressured for blockedShare of its time is held up by something.
	blockedShare = 0.5
	// slowCommit is how long output may wait for its commit, at least, before its sink counts as slow.
	slowCommit = 10 * time.Second
)

// A sample is what a few seconds of a job's statistics say about its parallelism.
type sample struct {
	// load is the highest load of any subtask, and operator heads that subtask's task.
	load     float64
	operator string
	// capacity is the records a second that the job would read if its busiest subtask were always busy.
	capacity float64
	// wanted is the parallelism to grow to. It is the current one unless the job is overloaded and growing would help.
	wanted int
	// enough is the least parallelism that keeps every load within the aim. It is at most the current one.
	enough int
	// limit says what keeps more subtasks from helping an overloaded job, if anything does.
	limit string
	// obstacle says why the job's parallelism should stay, whatever its load.
	obstacle string
}

// newSample needs tasks whose subtasks have all reported. It wants no more than one subtask beyond most.
func newSample(job *weirpb.JobStatus, tasks []*flow.Task, most int) sample {
	current := int(job.Parallelism)
	demands := demandsOf(tasks)
	highest := slices.MaxFunc(demands, func(a, b demand) int { return cmp.Compare(a.load, b.load) })
	busiest := slices.MaxFunc(demands, func(a, b demand) int { return cmp.Compare(a.busy, b.busy) }).busy
	s := sample{load: highest.load, operator: highest.subtask.Of.Head().Id, wanted: current, enough: current, obstacle: obstacleOf(job, tasks, busiest)}
	if s.obstacle != "" {
		return s
	}
	s.capacity = recordsRead(tasks) / max(busiest, 0.01)

	loadAt := func(n int) (load float64) {
		for _, d := range demands {
			load = max(load, d.loadAt(n))
		}
		return load
	}
	// least returns the least parallelism below end at which no load is above goal, or else end.
	least := func(goal float64, end int) int {
		return 1 + sort.Search(end-1, func(i int) bool { return loadAt(i+1) <= goal })
	}
	s.enough = least(aim, current)
	if s.load < overloaded || busiest < bottleneckShare {
		return s
	}
	stubborn := slices.MaxFunc(demands, func(a, b demand) int { return cmp.Compare(a.goal(), b.goal()) })
	if goal := stubborn.goal(); s.load >= worthwhileGain*goal {
		s.wanted = max(least(goal, max(most, current)+1), current)
	} else {
		s.limit = stubborn.describeLimit()
	}
	return s
}

func (s sample) describe() string {
	text := fmt.Sprintf("the busiest subtask, of %q, needs %.0f%% of its time to keep up", s.operator, 100*s.load)
	if s.limit != "" {
		text += ", but " + s.limit
	}
	return text
}

// recordsRead returns the records a second that the sources among some tasks have read.
func recordsRead(tasks []*flow.Task) (rate float64) {
	for _, s := range flow.Subtasks(tasks) {
		if s.Of.IsSource() {
			rate += s.Recent.In
		}
	}
	return rate
}

// obstacleOf says what holds the job up, if that is something other than the time of its subtasks.
func obstacleOf(job *weirpb.JobStatus, tasks []*flow.Task, busiest float64) string {
	subtasks := flow.Subtasks(tasks)
	commitDue := job.Now.AsTime().Add(-max(slowCommit, job.CheckpointInterval.AsDuration()))
	blocked := func(s *flow.Subtask) bool { return s.Of.IsSource() && s.Recent.Backpressured >= blockedShare }
	switch {
	case slices.ContainsFunc(job.Workers, (*weirpb.WorkerStatus).GetStageFull), job.UncommittedSince != nil && job.UncommittedSince.AsTime().Before(commitDue):
		return "a sink is slow to commit, and more subtasks would only give it more to do"
	case len(job.TroubleDetails) > 0:
		return "the job is retrying a call, so its load is not known"
	case slices.ContainsFunc(subtasks, (*flow.Subtask).GetHeld):
		return "the job waits for a broadcast table to load"
	case busiest >= bottleneckShare && recordsRead(tasks) == 0:
		return "the job is busy but reads nothing, so its load is not known"
	case busiest < bottleneckShare && slices.ContainsFunc(subtasks, blocked):
		return "a source waits to send though no subtask is busy, so the network may be the limit"
	}
	return ""
}
