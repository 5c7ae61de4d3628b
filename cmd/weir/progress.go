package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/client"
	"github.com/weirstream/weir/internal/trouble"
	"github.com/weirstream/weir/jobmanager/why"
)

func waitCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "wait NAME", Short: "Show progress until a job ends, and exit 0 only if it finished", Args: arguments("NAME")}
	asJSON := jsonFlag(cmd)
	cmd.RunE = g.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		return waitFor(ctx, c, args[0], *asJSON)
	})
	return cmd
}

func waitFor(ctx context.Context, c *client.Client, name string, asJSON bool) error {
	job, err := follow(ctx, c, name)
	if ctx.Err() != nil {
		return fmt.Errorf("interrupted, and %s goes on: end it with `weir stop %[1]s` or `weir cancel %[1]s`", name)
	}
	if err != nil {
		return err
	}
	if asJSON {
		err = printJSON(job)
	}
	return errors.Join(err, outcome(job, why.Explain(job).Advice()))
}

// outcome reports how a job ended, and returns an error unless it finished. The error of a failed job ends
// with the advice.
func outcome(job *weirpb.JobStatus, advice string) error {
	switch job.State {
	case weirpb.JobState_FINISHED:
		notef("%s is FINISHED after %s and %d checkpoints", job.Name, short(job.Ended.AsTime().Sub(job.Submitted.AsTime())), job.CheckpointsCompleted)
		return nil
	case weirpb.JobState_FAILED:
		return fmt.Errorf("%s is FAILED: %s\n%s", job.Name, lastFailure(job).GetMessage(), advice)
	}
	return errors.New(headline(job))
}

// follow shows a job's progress on stderr until it has ended.
func follow(ctx context.Context, c *client.Client, name string) (*weirpb.JobStatus, error) {
	p := &progress{screen: console}
	defer console.draw("")
	return c.Watch(ctx, name, func(job *weirpb.JobStatus) bool {
		if client.Ended(job) {
			return true
		}
		p.show(job)
		return false
	})
}

// progress writes a line for each change in a job. On a terminal, one live line below those shows the
// job's figures. Elsewhere the figures are printed when a checkpoint completes.
type progress struct {
	screen *screen

	last *weirpb.JobStatus
	// headline is the last headline that was written, and unchanged is when the job's headline last changed.
	headline  string
	unchanged time.Time
	// reported is when the last line about a checkpoint was written.
	reported time.Time
	// The rate is measured from the sample to the first status at least a second later.
	sample *weirpb.JobStatus
	rate   int64
}

// settled is how long a new headline must last before it is printed. It is also the least time between two
// lines about checkpoints.
const settled = 500 * time.Millisecond

func (p *progress) show(job *weirpb.JobStatus) {
	p.measure(job)
	for _, line := range p.changes(job) {
		p.screen.println(line)
	}
	if now := job.Now.AsTime(); p.screen.live() {
		p.screen.draw(fmt.Sprintf("%s  %v  %s", job.State, now.Sub(job.Submitted.AsTime()).Truncate(time.Second), p.figures(job)))
	} else if job.CheckpointsCompleted > p.last.GetCheckpointsCompleted() && now.Sub(p.reported) >= settled {
		p.reported = now
		p.screen.println(job.Name + ": " + p.figures(job))
	}
	p.last = job
}

func (p *progress) changes(job *weirpb.JobStatus) (lines []string) {
	if p.last != nil {
		lines = newFailures(p.last, job)
	}
	line := headline(job)
	if p.last == nil || line != headline(p.last) {
		p.unchanged = job.Now.AsTime()
	}
	moved := job.State != p.last.GetState() || job.State == weirpb.JobState_RUNNING && job.Attempt != p.last.GetAttempt()
	if moved || line != p.headline && job.Now.AsTime().Sub(p.unchanged) >= settled {
		lines, p.headline = append(lines, line), line
	}
	return append(lines, newTroubles(p.last, job)...)
}

// newFailures returns a line for each attempt that has failed since the last status.
func newFailures(last, job *weirpb.JobStatus) (lines []string) {
	if job.FailuresTotal <= last.FailuresTotal {
		return nil
	}
	fresh := min(int(job.FailuresTotal-last.FailuresTotal), len(job.Failures))
	for _, incident := range job.Failures[len(job.Failures)-fresh:] {
		lines = append(lines, fmt.Sprintf("%s: attempt %d ended: %s", job.Name, incident.Attempt, incident.Failure.GetMessage()))
	}
	return lines
}

// newTroubles returns a line for each trouble that the job did not have in the last status.
func newTroubles(last, job *weirpb.JobStatus) (lines []string) {
	shown := trouble.In(last)
	for _, t := range trouble.In(job) {
		if !slices.ContainsFunc(shown, func(old *weirpb.Trouble) bool { return trouble.SameCall(old, t) }) {
			lines = append(lines, fmt.Sprintf("%s: retrying %s", job.Name, trouble.Sentence(t)))
		}
	}
	return lines
}

func (p *progress) measure(job *weirpb.JobStatus) {
	if p.sample == nil || job.Attempt != p.sample.Attempt || recordsRead(job) < recordsRead(p.sample) {
		p.sample, p.rate = job, 0
	}
	if elapsed := lastReport(job).Sub(lastReport(p.sample)); elapsed >= time.Second {
		if !lastReport(p.sample).IsZero() {
			p.rate = int64(float64(recordsRead(job)-recordsRead(p.sample)) / elapsed.Seconds())
		}
		p.sample = job
	}
}

// lastReport returns when a job's counts were taken, or the zero time.
func lastReport(job *weirpb.JobStatus) (last time.Time) {
	for _, worker := range job.Workers {
		if worker.Reported != nil && worker.Reported.AsTime().After(last) {
			last = worker.Reported.AsTime()
		}
	}
	return last
}

func (p *progress) figures(job *weirpb.JobStatus) string {
	text := number(recordsRead(job)) + " records read"
	if p.rate > 0 {
		text += ", " + number(p.rate) + " a second"
	}
	if len(job.Retained) > 0 {
		last := job.Retained[len(job.Retained)-1]
		text += fmt.Sprintf("; checkpoint %d saved %s in %s", last.Barrier.GetCheckpoint(), size(last.StateBytes), short(last.Duration.AsDuration()))
	}
	return text
}
