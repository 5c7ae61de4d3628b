package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
)

const (
	followInterval = 300 * time.Millisecond
	// A piece of log of largePiece bytes or more is probably not the last, so the next is fetched at once.
	largePiece = 64 << 10
	// logStart is the cursor of the oldest line that a TaskManager has kept.
	logStart = 1
)

// Logs passes what a job's workers wrote to emit, in pieces, with the id of the
// TaskManager that each is from. With follow, it goes on until the job has ended.
func (c *Client) Logs(ctx context.Context, name string, follow bool, emit func(taskmanager string, text []byte) error) error {
	cursors := make(map[string]int64)
	for {
		job, err := c.Status(ctx, name)
		if err != nil {
			return err
		}
		last := !follow || Ended(job)
		var unanswered error
		for more := true; more; {
			logs, err := c.nextLogs(ctx, name, cursors)
			if err != nil {
				return err
			}
			more, unanswered = false, nil
			for _, log := range logs {
				answer := log.GetAnswer()
				if answer.GetError() != "" {
					unanswered = errors.Join(unanswered, fmt.Errorf("no log from TaskManager %s: %s", log.Taskmanager, answer.Error))
				} else if len(answer.GetData()) > 0 {
					cursors[log.Taskmanager], more = answer.Cursor, more || len(answer.Data) >= largePiece
					if err := emit(log.Taskmanager, answer.Data); err != nil {
						return err
					}
				}
			}
		}
		if last {
			return unanswered
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(followInterval):
		}
	}
}

func (c *Client) nextLogs(ctx context.Context, name string, cursors map[string]int64) ([]*weirpb.LogsResponse_Log, error) {
	response, err := call(ctx, c, func(l *leader) (*weirpb.LogsResponse, error) {
		for _, t := range l.cluster.Taskmanagers {
			cursors[t.Id] = max(cursors[t.Id], logStart)
		}
		return l.Logs(ctx, &weirpb.LogsRequest{Name: name, Cursors: cursors})
	})
	return response.GetLogs(), err
}
