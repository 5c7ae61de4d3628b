package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/spf13/cobra"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/client"
	"github.com/weirstream/weir/jobmanager/describe"
)

// patience is a flag that limits the waits of an operation.
type patience time.Duration

func patienceFlag(cmd *cobra.Command, value *time.Duration) {
	cmd.Flags().Var((*patience)(value), "patience", "how long to wait for a job that makes no headway (default 30s)")
}

func (*patience) Type() string { return "duration" }

func (p *patience) String() string {
	if *p == 0 {
		return ""
	}
	return time.Duration(*p).String()
}

func (p *patience) Set(text string) error {
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 {
		return errors.New("want a time such as 30s or 5m")
	}
	*p = patience(d)
	return nil
}

// showWaits says on stderr what a job's operation is waiting for, until stop is called.
func showWaits(ctx context.Context, c *client.Client, name string) (stop func()) {
	before, err := c.Status(ctx, name)
	if err != nil {
		return func() {} // The operation will report the same error, or else it creates the job.
	}
	watch, cancel := context.WithCancel(ctx)
	w := &waits{screen: console, last: before}
	var watching sync.WaitGroup
	watching.Go(func() {
		_, _ = c.Watch(watch, name, func(job *weirpb.JobStatus) bool {
			w.show(job)
			return false
		})
	})
	return func() {
		cancel()
		watching.Wait()
		w.screen.draw("")
		// The operation may have ended between two reports.
		if after, err := c.Status(ctx, name); err == nil {
			w.showStopFirst(after)
		}
	}
}

const (
	// A wait gets its first line after slowWait, and another after each repeatWait.
	slowWait   = time.Second
	repeatWait = 10 * time.Second
)

// waits writes a line for each wait of an operation that is slow, and for what goes wrong meanwhile.
type waits struct {
	screen *screen
	last   *weirpb.JobStatus
	// current is the wait under way, and due is when it gets its next line.
	current string
	due     time.Time
	// shown is the status at the last line about a wait. Its troubles have been printed already.
	shown *weirpb.JobStatus
}

func (w *waits) show(job *weirpb.JobStatus) {
	w.showStopFirst(job)
	lines := newFailures(w.last, job)
	w.last = job
	now, wait := job.Now.AsTime(), describeWait(job)
	if wait != w.current {
		w.current, w.due = wait, now.Add(slowWait)
	}
	if wait != "" && !now.Before(w.due) {
		lines = append(append(lines, job.Name+": "+wait+describeProgress(job)+describeLimit(job.OperationWait)), newTroubles(w.shown, job)...)
		w.shown, w.due = job, now.Add(repeatWait)
	}
	for _, line := range lines {
		w.screen.println(line)
	}
	if job.Followers != nil {
		w.screen.draw(job.Name + ": followers " + describe.Followers(job.Followers))
	} else {
		w.screen.draw("")
	}
}

func describeWait(job *weirpb.JobStatus) string {
	switch {
	case job.OperationWait != nil && job.Operation != "":
		return fmt.Sprintf("the %s waits for %s", job.Operation, job.OperationWait.What)
	case job.WaitingFor != "":
		return "the job waits for " + job.WaitingFor
	}
	return ""
}

func describeLimit(wait *weirpb.OperationWait) string {
	if wait.GetLeft() == nil {
		return ""
	}
	return fmt.Sprintf("; after %v more with no headway, %s", wait.Left.AsDuration().Round(time.Second), wait.Then)
}
