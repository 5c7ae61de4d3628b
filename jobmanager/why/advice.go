package why

import (
	"fmt"
	"slices"
	"strings"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/shell"
)

// An Action is something that can be done to a job. Scripts and the dashboard rely on the values.
type Action string

// The actions. All but Skip are named as their commands are.
const (
	Savepoint Action = "savepoint"
	Rescale   Action = "rescale"
	Stop      Action = "stop"
	Cancel    Action = "cancel"
	Resume    Action = "resume"
	Skip      Action = "skip"
	Upgrade   Action = "upgrade"
	Rollback  Action = "rollback"
)

// Actions returns what a job would accept now.
func Actions(job *weirpb.JobStatus) []Action {
	actions := []Action{}
	offer := func(action Action, possible bool) {
		if possible {
			actions = append(actions, action)
		}
	}
	active, free := job.Ended == nil, job.Operation == ""
	started := active && job.State != weirpb.JobState_PENDING
	changeable := free && !job.RanToEnd
	offer(Skip, changeable && !active && BadRecord(job) != nil)
	offer(Resume, changeable && !active)
	offer(Savepoint, free && started)
	offer(Rescale, changeable)
	offer(Upgrade, changeable)
	offer(Rollback, changeable && len(job.Retained) > 0)
	offer(Stop, free && started)
	offer(Cancel, active || job.State == weirpb.JobState_FAILED || !free)
	return actions
}

// BadRecord returns the failure of a job's last attempt, if that names a record which the job has yet to get past.
func BadRecord(job *weirpb.JobStatus) *weirpb.Failure {
	if len(job.Failures) == 0 || job.State != weirpb.JobState_FAILED && job.FailuresSinceCheckpoint == 0 {
		return nil
	}
	last := job.Failures[len(job.Failures)-1].Failure
	if last.GetSkip() == "" || job.State != weirpb.JobState_FAILED && (last.HasStream || slices.Contains(job.Skip, last.Skip)) {
		return nil // The job was about to set the record aside by itself.
	}
	return last
}

// A Remedy is one way to get a job going. The commands print it, and the dashboard also gives it a button.
type Remedy struct {
	Action Action `json:"action"`
	// Purpose is the start of a sentence that ends with Command.
	Purpose string `json:"purpose"`
	// Command can be pasted into a shell. In an upgrade, JOB stands for the new code.
	Command string `json:"command"`
}

// Advice returns the remedies, one on each line.
func (a Answer) Advice() string {
	var lines []string
	for _, r := range a.Remedies {
		lines = append(lines, fmt.Sprintf("%s: `%s`.", r.Purpose, r.Command))
	}
	return strings.Join(lines, "\n")
}

// remedies offers only what [Actions] allows.
func (q *inquiry) remedies() []Remedy {
	job, possible, remedies := q.job, Actions(q.job), []Remedy{}
	offer := func(action Action, purpose, command string) {
		if slices.Contains(possible, action) {
			remedies = append(remedies, Remedy{action, purpose, command})
		}
	}
	stuckOn := func(cause Cause) bool {
		return slices.ContainsFunc(q.findings, func(f Finding) bool { return f.Stuck && f.Cause == cause })
	}
	bad := BadRecord(job)
	if bad != nil {
		offer(Skip, "To go on without that record", q.commandLine("resume", "--skip "+shell.Quote(bad.Skip)))
	}
	if bad != nil && job.Ended != nil || stuckOn(Failed) || stuckOn(RestartLoop) || stuckOn(Barrier) {
		offer(Upgrade, "To go on with mended code", q.commandLine("upgrade", "JOB"))
		if n := len(job.RollbackPoints); n > 0 {
			offer(Rollback, "To go back to before the last "+job.RollbackPoints[n-1].Change, q.commandLine("rollback", ""))
		}
	}
	if stuckOn(Barrier) {
		offer(Cancel, "A stop would wait for that checkpoint too. To end the job at once, and resume it later from its last checkpoint", q.commandLine("cancel", ""))
	}
	switch resume := q.commandLine("resume", ""); {
	case bad != nil || stuckOn(Failed):
		offer(Resume, "Only if the cause was outside the job and is gone, to try the same again", resume)
	case len(job.Retained) == 0:
		offer(Resume, "It has no checkpoint yet. To start it again", resume)
	default:
		offer(Resume, "To go on from its last checkpoint", resume)
	}
	return remedies
}

// commandLine returns a weir command for this job.
func (q *inquiry) commandLine(verb, rest string) string {
	return strings.TrimSpace("weir " + verb + " " + q.job.Name + " " + rest)
}

// command is commandLine for use within a sentence.
func (q *inquiry) command(verb, rest string) string { return "`" + q.commandLine(verb, rest) + "`" }
