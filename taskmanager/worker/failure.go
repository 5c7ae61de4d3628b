package worker

import (
	"errors"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/taskmanager/task"
)

// A hostError is a flaw of this machine, which the job would not meet on another.
type hostError struct{ error }

func (e hostError) Unwrap() error { return e.error }

func failureOf(err error) *weirpb.Failure {
	failure := task.FailureOf(err)
	_, failure.Host = errors.AsType[hostError](err)
	return failure
}
