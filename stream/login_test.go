package stream_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/taskmanager/local"
)

// loggingIn is a job whose sink logs in twice as it opens. The service gives the answers in turn, and then accepts.
func loggingIn(answers ...bool) func(*stream.Job) {
	var asked atomic.Int64
	return copyTo(closedTopic(1, 1), func(s *stream.Subtask) func(int) error {
		login := stream.NewLogin(s)
		for range 2 {
			s.OnOpen(func(context.Context) error {
				if i := int(asked.Add(1)) - 1; i < len(answers) && !answers[i] {
					return login.Refused(errors.New("wrong password"))
				}
				login.Worked()
				return nil
			})
		}
		return discard[int](s)
	})
}

func TestALoginThatNeverWorkedFailsTheJobAtOnce(t *testing.T) {
	r := newRig(t, time.Hour)
	r.start(1, loggingIn(false))
	if failure, _ := errors.AsType[local.FailureError](r.attempt.Wait()); failure.GetKind() != weirpb.Failure_FATAL {
		t.Errorf("want a fatal failure, got %v", failure.Failure)
	}
}

func TestALoginThatHasWorkedIsRetriedInThisAttemptAndTheNext(t *testing.T) {
	r := newRig(t, time.Hour)
	r.start(1, loggingIn(true, false))
	r.finish()
	r.start(1, loggingIn(false))
	r.finish()
}
