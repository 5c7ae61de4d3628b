package async

import (
	"context"
	"errors"
	"fmt"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/taskmanager/task"
)

// deafAfter is how long a call may go on after its context has ended, before the job's status shows it.
const deafAfter = time.Second

var asyncCall = retry.Call{Kind: weirpb.Trouble_ASYNC_CALL, Action: "call"}

// complete gets a call's result, or the failure for which its record is set aside. Any other failure it returns.
func (q *queue[In, Out]) complete(ctx context.Context, c *call[Out], restored bool) error {
	failure := task.Protect(func() error { return q.tryUntilGivenUp(ctx, c) })
	if failure == nil || ctx.Err() != nil {
		return failure
	}
	record, err := q.decode(c)
	if err != nil {
		return err
	}
	if q.config.Guard.MaySetAside(record, failure) {
		c.failure = failure
		return nil
	}
	return q.config.Guard.BlameOn(record, &task.Error{Kind: task.FailureOf(failure).Kind, Restored: restored, Err: c.withKey(failure)})
}

// tryUntilGivenUp makes one record's call, as often and for as long as it may.
func (q *queue[In, Out]) tryUntilGivenUp(ctx context.Context, c *call[Out]) error {
	if limit := q.config.GiveUpAfter; limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	var failures int
	var latest error
	err := q.op.RetryCall(ctx, asyncCall, func(ctx context.Context) error {
		latest = q.try(ctx, c)
		switch {
		case latest == nil || task.FailureOf(latest).Kind == weirpb.Failure_FATAL:
			return latest
		case !task.RetryableOrFatal(latest):
			failures++
			if failures > q.config.Retries {
				return fmt.Errorf("a call failed %d times: %w", failures, latest)
			}
		}
		return task.Retryable(q.withRecord(c, latest))
	})
	if err != nil && ctx.Err() != nil && task.BlamesRecord(err) {
		// The latest error may be marked as retryable, which this one is not.
		return fmt.Errorf("gave up after %v: %s", q.config.GiveUpAfter, latest.Error())
	}
	return err
}

// try makes the call once. A timeout is retryable.
func (q *queue[In, Out]) try(ctx context.Context, c *call[Out]) error {
	record, err := q.decode(c)
	if err != nil {
		return task.Fatal(err)
	}
	limit := q.config.Timeout
	if deadline, ok := ctx.Deadline(); ok {
		limit = max(min(limit, time.Until(deadline)), 0)
	}
	ctx, cancel := context.WithTimeout(ctx, q.config.Timeout)
	defer cancel()
	warnAfter := max(limit, limit+deafAfter) // The sum overflows for a timeout that stands for "never".
	defer q.op.WarnAfter(warnAfter, asyncCall, func() error {
		return q.withRecord(c, errors.New("the call goes on although its context has ended"))
	})()
	c.result, err = q.config.Call(ctx, record)
	if err != nil && !task.RetryableOrFatal(err) && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return task.Retryable(fmt.Errorf("no answer in %v: %w", limit.Round(time.Millisecond), err))
	}
	return err
}

// decode returns a copy of a call's record.
func (q *queue[In, Out]) decode(c *call[Out]) (record In, err error) {
	err = q.config.Records.Codec.Decode(c.stored.Value, &record)
	return record, err
}

// withRecord puts a call's key and record before an error, for the job's status.
func (q *queue[In, Out]) withRecord(c *call[Out], err error) error {
	record, _ := q.decode(c) // The try has decoded it before.
	return c.withKey(fmt.Errorf("%s: %w", q.config.Guard.Describe(record), err))
}

func (c *call[Out]) withKey(err error) error {
	if c.key == nil {
		return err
	}
	return fmt.Errorf("key %s: %w", c.key(), err)
}
