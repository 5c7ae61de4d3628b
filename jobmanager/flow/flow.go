// Package flow turns a job's plan and its workers' reports into a graph of
// tasks, with what each subtask has been doing in the last few seconds.
package flow

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/plan"
)

// minWindow is the shortest time over which rates are computed. A task adds up its waits only ten times a
// second, so a shorter time would be too coarse.
const minWindow = 900 * time.Millisecond

// Task is a task of the plan, with what its subtasks have reported.
type Task struct {
	*plan.Task
	// Subtasks holds the subtasks that have reported, sorted by index.
	Subtasks []*Subtask

	// all holds every task of the job, by number.
	all []*Task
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
	planned := plan.Compile(job.GetPlan()).Tasks
	tasks := make([]*Task, len(planned))
	for number, t := range planned {
		tasks[number] = &Task{Task: t, all: tasks}
	}
	for _, worker := range job.Workers {
		addSubtasks(tasks, worker)
	}
	for _, t := range tasks {
		slices.SortFunc(t.Subtasks, func(a, b *Subtask) int { return cmp.Compare(a.Subtask, b.Subtask) })
	}
	return tasks
}

func addSubtasks(tasks []*Task, worker *weirpb.WorkerStatus) {
	window := worker.GetStats().GetUptime().AsDuration() - worker.GetEarlier().GetUptime().AsDuration()
	earlier := map[[2]uint32]*weirpb.Stats_Task{}
	for _, stats := range worker.GetEarlier().GetTasks() {
		earlier[[2]uint32{stats.Task, stats.Subtask}] = stats
	}
	for _, stats := range worker.GetStats().GetTasks() {
		if int(stats.Task) >= len(tasks) {
			continue
		}
		t := tasks[stats.Task]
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
func (t *Task) Upstream() []*Task { return t.withReports(t.Task.Upstream()) }

// Downstream returns the tasks that t feeds, directly or not.
func (t *Task) Downstream() []*Task { return t.withReports(t.Task.Downstream()) }

// Sender returns the task at the other end of one of t's inputs.
func (t *Task) Sender(input *plan.Edge) *Task { return t.all[input.From.Chain.Number] }

func (t *Task) withReports(planned []*plan.Task) (tasks []*Task) {
	for _, p := range planned {
		tasks = append(tasks, t.all[p.Number])
	}
	return tasks
}

// Subtasks returns the subtasks of all the tasks.
func Subtasks(tasks []*Task) (all []*Subtask) {
	for _, t := range tasks {
		all = append(all, t.Subtasks...)
	}
	return all
}
