// Package why says in plain words what holds a job back. It only computes: all
// that it knows is in the job's status.
package why

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/jobmanager/describe"
	"github.com/weirstream/weir/jobmanager/flow"
)

// Cause is the kind of a finding. Scripts rely on the values.
type Cause string

// The causes. docs/operation/monitoring.md says when each is found.
const (
	Failed      Cause = "failed"
	RestartLoop Cause = "restart-loop"
	Slots       Cause = "slots"
	Starting    Cause = "starting"
	Commit      Cause = "commit"
	Retrying    Cause = "retrying"
	Barrier     Cause = "barrier"
	Memory      Cause = "memory"
	Table       Cause = "broadcast-table"
	HotKey      Cause = "hot-key"
	Slow        Cause = "slow-operator"
	Watermark   Cause = "watermark"
)

// Finding is one thing that holds a job back.
type Finding struct {
	Cause Cause `json:"cause"`
	// Stuck says that the job commits no output until this is over.
	Stuck bool `json:"stuck"`
	// Operators is the chain at fault, or the one operator if that is known.
	Operators []string `json:"operators,omitempty"`
	Subtask   *uint32  `json:"subtask,omitempty"`
	// Text is a sentence, and Detail the errors behind it, as they were reported.
	Text   string `json:"text"`
	Detail string `json:"detail,omitempty"`
	Advice string `json:"advice,omitempty"`
}

// Answer is all that can be said of a job.
type Answer struct {
	Job     string `json:"job"`
	Summary string `json:"summary"`
	// Findings has the gravest first, and is empty if nothing holds the job back.
	Findings []Finding `json:"findings"`
	// Remedies are the ways to get a job going that has ended or is stuck, the likeliest first.
	Remedies []Remedy `json:"remedies"`
}

// Concern returns the first finding that has the job stuck, or else the first of all, or nil.
func (a Answer) Concern() *weirpb.Concern {
	if len(a.Findings) == 0 {
		return nil
	}
	const maxBytes = 300
	f := a.Findings[max(slices.IndexFunc(a.Findings, func(f Finding) bool { return f.Stuck }), 0)]
	return &weirpb.Concern{Cause: string(f.Cause), Stuck: f.Stuck, Text: describe.FirstLine(f.Text+" "+f.Detail, maxBytes)}
}

// An inquiry gathers the findings about one job. Each of its checks adds what it finds.
type inquiry struct {
	job      *weirpb.JobStatus
	tasks    []*flow.Task
	findings []Finding
}

// Explain answers for one job.
func Explain(job *weirpb.JobStatus) Answer { return ExplainTasks(job, flow.Of(job)) }

// ExplainTasks is [Explain] for a caller that already has the job's tasks from [flow.Of].
func ExplainTasks(job *weirpb.JobStatus, tasks []*flow.Task) Answer {
	q := &inquiry{job: job, tasks: tasks, findings: []Finding{}}
	q.failures()
	if job.Ended == nil {
		q.placement()
		q.retries()
	}
	if job.State == weirpb.JobState_RUNNING {
		q.memory()
		q.barrier()
		q.tables()
		q.bottleneck()
		q.watermarks()
	}
	return Answer{Job: job.Name, Summary: q.summary(), Findings: q.findings, Remedies: q.remedies()}
}

func (q *inquiry) summary() string {
	name, subtasks := q.job.Name, flow.Subtasks(q.tasks)
	switch state := q.job.State; {
	case state == weirpb.JobState_FAILED:
		return name + " has failed."
	case state == weirpb.JobState_FINISHED:
		return fmt.Sprintf("Nothing holds %s back: it has finished.", name)
	case q.job.RanToEnd:
		return name + " has run to its end, so it cannot be resumed: all its windows have fired, and its output is committed."
	case q.job.Ended != nil:
		return fmt.Sprintf("%s was %s.", name, strings.ToLower(state.String()))
	case len(q.findings) > 0:
		return fmt.Sprintf("Something holds %s back.", name)
	case state != weirpb.JobState_RUNNING:
		return name + " is between two attempts."
	case len(subtasks) == 0 || slices.ContainsFunc(subtasks, func(s *flow.Subtask) bool { return s.Recent.Window == 0 }):
		return fmt.Sprintf("Nothing holds %s back so far, but it has only just started.", name)
	}
	var read float64
	for _, s := range subtasks {
		if s.Source {
			read += s.Recent.In
		}
	}
	if read == 0 {
		return fmt.Sprintf("Nothing holds %s back: it waits for input.", name)
	}
	return fmt.Sprintf("Nothing holds %s back: it reads %s, all that its sources deliver.", name, rate(read))
}

func (q *inquiry) add(f Finding) { q.findings = append(q.findings, f) }

// blame adds a finding about one subtask.
func (q *inquiry) blame(s *flow.Subtask, f Finding) {
	f.Operators, f.Subtask = operatorIDs(s.Of), &s.Subtask
	q.add(f)
}

func (q *inquiry) since(then *timestamppb.Timestamp) time.Duration {
	if then == nil {
		return 0
	}
	return q.job.Now.AsTime().Sub(then.AsTime())
}
