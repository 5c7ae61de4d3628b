package streamtest

import (
	"errors"
	"fmt"

	"github.com/weirstream/weir/taskmanager/local"
)

// Try takes a step that may fail the job, such as [Job.AdvanceClock], and returns that failure. Only [Job.Upgrade] and [Job.Resume] may follow a failure.
func (j *Job) Try(step func()) error {
	j.t.Helper()
	j.trying = true
	defer func() { j.trying = false }()
	step()
	return j.failure
}

// Position returns the position that a job's failure offers to skip, or "" if it offers none.
func Position(failure error) string {
	failed, _ := errors.AsType[local.FailureError](failure)
	return failed.GetSkip()
}

// Resume is `weir resume`: it takes the step that failed the job again, without the records at the
// given positions. It returns the job's next failure, or its refusal of a position that no failure gave.
func (j *Job) Resume(skip ...string) error {
	j.t.Helper()
	if j.failure == nil {
		j.t.Fatalf("Resume(%q): the job has not failed", skip)
	}
	if err := j.run.Resume(skip...); err != nil {
		return err
	}
	j.ended = false
	return j.step(fmt.Sprintf("Resume(%q)", skip), j.barrier, func() {})
}

// Restarts returns how often the job has started again after a failure, to set a record aside or under its restart policy.
func (j *Job) Restarts() int { return j.restarts }
