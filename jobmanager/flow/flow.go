// Package flow turns a job's plan and its workers' reports into a graph of
// tasks, with what each subtask has been doing in the last few seconds.
package flow

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	weirpb "github.com/weirstream/weir/api/proto"
)

// minWindow is the least time over which shares mean anything: a task accounts for its waits ten times a second.
const minWindow = 900 * time.Millisecond

// Task is a chain of operators, the finest unit that is timed.
type Task struct {
	Number    uint32
	Operators []*weirpb.Operator
	Inputs    []Input
	Outputs   []*Task
	// Subtasks holds those that have reported, in order.
	Subtasks []*Subtask
}

// Input is an edge from another task.
type Input struct {
	From *Task
	Edge *weirpb.Edge
}

// Subtask is one parallel copy of a task.
type Subtask struct {
	*weirpb.Stats_Task
	Of          *Task
	TaskManager string
	// Recent is zero until the worker has reported for long enough.
	Recent Recent
}

// Recent is what a subtask did between two reports.
type Recent struct {
	Window  time.Duration
	Earlier *weirpb.Stats_Task
	// In and Out are records a second.
	In, Out float64
	// Busy, Backpressured and Idle are shares of the window.
	Busy, Backpressured, Idle float64
}

// Of returns a job's tasks. Each comes after those that feed it.
func Of(job *weirpb.JobStatus) []*Task {
	var tasks []*Task
	byNumber, byOperator := map[uint32]*Task{}, map[string]*Task{}
	for _, operator := range job.GetPlan().GetOperators() {
		t := byNumber[operator.Task]
		if t == nil {
			t = &Task{Number: operator.Task}
			byNumber[t.Number], tasks = t, append(tasks, t)
		}
		byOperator[operator.Id], t.Operators = t, append(t.Operators, operator)
	}
	for _, edge := range job.GetPlan().GetEdges() {
		if from, to := byOperator[edge.From], byOperator[edge.To]; from != nil && to != nil && from != to {
			from.Outputs, to.Inputs = append(from.Outputs, to), append(to.Inputs, Input{from, edge})
		}
	}
	for _, worker := range job.Workers {
		addSubtasks(byNumber, worker)
	}
	for _, t := range tasks {
		slices.SortFunc(t.Subtasks, func(a, b *Subtask) int { return cmp.Compare(a.Subtask, b.Subtask) })
	}
	return tasks
}

func addSubtasks(tasks map[uint32]*Task, worker *weirpb.WorkerStatus) {
	window := worker.GetStats().GetUptime().AsDuration() - worker.GetEarlier().GetUptime().AsDuration()
	earlier := map[[2]uint32]*weirpb.Stats_Task{}
	for _, stats := range worker.GetEarlier().GetTasks() {
		earlier[[2]uint32{stats.Task, stats.Subtask}] = stats
	}
	for _, stats := range worker.GetStats().GetTasks() {
		t := tasks[stats.Task]
		if t == nil {
			continue
		}
		s := &Subtask{Stats_Task: stats, Of: t, TaskManager: worker.Taskmanager}
		if before := earlier[[2]uint32{stats.Task, stats.Subtask}]; before != nil && window >= minWindow {
			s.Recent = between(before, stats, window)
		}
		t.Subtasks = append(t.Subtasks, s)
	}
}

func between(before, after *weirpb.Stats_Task, window time.Duration) Recent {
	share := func(from, to *durationpb.Duration) float64 {
		return min(float64(to.AsDuration()-from.AsDuration())/float64(window), 1)
	}
	r := Recent{
		Window: window, Earlier: before,
		In:   float64(after.RecordsIn-before.RecordsIn) / window.Seconds(),
		Out:  float64(after.RecordsOut-before.RecordsOut) / window.Seconds(),
		Idle: share(before.Idle, after.Idle), Backpressured: share(before.Backpressured, after.Backpressured),
	}
	r.Busy = max(1-r.Idle-r.Backpressured, 0)
	return r
}

// Upstream returns the tasks that feed t, directly or not.
func (t *Task) Upstream() []*Task {
	return t.reach(func(from *Task) (next []*Task) {
		for _, in := range from.Inputs {
			next = append(next, in.From)
		}
		return next
	})
}

// Downstream returns the tasks that t feeds, directly or not.
func (t *Task) Downstream() []*Task { return t.reach(func(from *Task) []*Task { return from.Outputs }) }

func (t *Task) reach(step func(*Task) []*Task) []*Task {
	found, seen := []*Task{t}, map[*Task]bool{t: true}
	for i := 0; i < len(found); i++ {
		for _, next := range step(found[i]) {
			if !seen[next] {
				found, seen[next] = append(found, next), true
			}
		}
	}
	return found[1:]
}

// Subtasks returns the subtasks of all the tasks.
func Subtasks(tasks []*Task) (all []*Subtask) {
	for _, t := range tasks {
		all = append(all, t.Subtasks...)
	}
	return all
}
