// Package autoscale decides which parallelism fits a job's load.
//
// It only computes. The job's leader shows a [Policy] the job's status every few seconds, and carries out
// the rescale that the policy asks for.
package autoscale

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/jobmanager/flow"
)

// DefaultInterval is the time that one sample covers.
const DefaultInterval = 5 * time.Second

const (
	// A job grows when growSamples samples in a row ask for it.
	growSamples = 3
	// It waits for another if the last has steepRise times the load of the middle one, which saves a second step.
	steepRise = 1.5
	// A job shrinks when a third of its subtasks could have been spared in each of shrinkSamples samples in a
	// row. If it soon has to grow again, the next shrink takes calmFactor times as many samples. If it
	// grows only later, that wait is shortened again.
	shrinkSamples     = 12
	calmFactor        = 4
	mostShrinkSamples = 720
	// A growth comes soon after a shrink if it comes within this time, plus the time that the shrink had to wait.
	soon = 10 * time.Minute

	// A growth by testedGrowth or more was futile if it left the job saturated, and less than usefulGain times as fast.
	testedGrowth = 1.25
	usefulGain   = 1.1
	// After a step that failed or was futile, the policy rests. Each such step in a row doubles the rest.
	shortestRest = 10 * time.Minute
	longestRest  = 4 * time.Hour
)

// A Policy chooses the parallelism of one job.
//
// Each [sample] says how much time the job's subtasks would need to keep up with their input, and so which
// parallelism would do. The policy goes there in one step. Four things keep it from flapping:
//
//   - A step aims at a load of [aim], and the job grows again only at [overloaded].
//   - It grows on a few samples, but shrinks only to what the busiest of many samples needs.
//   - A shrink that is soon taken back makes the next one wait longer.
//   - A growth that brings no speed is taken back, and is not tried again for a while.
//
// A Policy keeps nothing in etcd. A new leader starts with a new one, which takes its own samples.
type Policy struct {
	limits   *weirpb.ParallelismRange
	interval time.Duration

	// attempt is the attempt that the samples are of, and due is when the next sample ends.
	attempt uint32
	due     time.Time
	// earlier holds each worker's statistics at the start of the next sample. It is nil while the attempt warms up.
	earlier []*weirpb.Stats
	// recent holds the last growSamples samples, and enough what each of the last calmSamples samples could have done with.
	recent      []sample
	enough      []int
	calmSamples int

	// last is the latest step. It is zero before the first.
	last step
	// The policy takes no step before restUntil, for the reason restReason. rest is the length of that rest.
	restUntil  time.Time
	rest       time.Duration
	restReason string

	verdict string
}

// A step is a change of parallelism that the policy has asked for.
type step struct {
	from, to int
	at       time.Time
	reason   string
	// capacity is that of the samples before a growth.
	capacity float64
	// judged says that the policy has checked what came of the step.
	judged bool
}

const measuring = "it is measuring the load"

// New returns a policy that stays within limits, and whose samples each cover interval.
func New(limits *weirpb.ParallelismRange, interval time.Duration) *Policy {
	return &Policy{limits: limits, interval: interval, calmSamples: shrinkSamples, verdict: measuring}
}

// Limits returns the range that the policy stays within.
func (p *Policy) Limits() *weirpb.ParallelismRange { return p.limits }

// Reason says why the job has its parallelism, and why it last got another.
func (p *Policy) Reason() string {
	if p.last.to == 0 {
		return p.verdict
	}
	return fmt.Sprintf("%s; its last step was from %d to %d, since %s", p.verdict, p.last.from, p.last.to, p.last.reason)
}

// Interrupt drops the samples. Call it for as long as the job is not simply running.
func (p *Policy) Interrupt() {
	p.attempt, p.due, p.earlier, p.recent, p.enough, p.verdict = 0, time.Time{}, nil, nil, nil, measuring
}

// Due reports whether it is time to call [Policy.Observe].
func (p *Policy) Due(now time.Time) bool { return !now.Before(p.due) }

// Observe takes the status of a running job, and the number of slots that it could have in all. It returns
// the parallelism that the job should have, which is mostly the one that it has.
func (p *Policy) Observe(job *weirpb.JobStatus, slots int) int {
	now, current := job.Now.AsTime(), int(job.Parallelism)
	if job.Attempt != p.attempt {
		// An attempt's first seconds say little: its caches are cold, and its sources do not know their lag yet.
		p.Interrupt()
		p.attempt, p.due = job.Attempt, now.Add(p.interval)
		return current
	}
	p.due = now.Add(p.interval)
	if !p.takeSample(job) {
		return current
	}
	next, reason := p.decide(now, current, slots)
	if next.to == 0 {
		p.verdict = reason
		return current
	}
	next.from, next.at, next.reason = current, now, reason
	p.last = next
	p.Interrupt()
	return next.to
}

// takeSample adds a sample of the time since the last call. It reports whether there are enough to decide on.
func (p *Policy) takeSample(job *weirpb.JobStatus) bool {
	since := &weirpb.JobStatus{Plan: job.Plan}
	var latest []*weirpb.Stats
	for i, worker := range job.Workers {
		latest = append(latest, worker.Stats)
		if i < len(p.earlier) {
			since.Workers = append(since.Workers, &weirpb.WorkerStatus{Stats: worker.Stats, Earlier: p.earlier[i]})
		}
	}
	p.earlier = latest
	tasks := flow.Of(since)
	if !allReported(tasks, int(job.Parallelism)) {
		p.recent, p.enough = nil, nil
		return false
	}
	s := newSample(job, tasks, int(p.limits.Max))
	p.recent, p.enough = appendLatest(p.recent, s, growSamples), appendLatest(p.enough, s.enough, p.calmSamples)
	return len(p.recent) == growSamples
}

func allReported(tasks []*flow.Task, parallelism int) bool {
	subtasks := flow.Subtasks(tasks)
	return len(subtasks) > 0 && len(subtasks) == len(tasks)*parallelism &&
		!slices.ContainsFunc(subtasks, func(s *flow.Subtask) bool { return s.Recent.Window == 0 })
}

func appendLatest[T any](items []T, item T, limit int) []T {
	items = append(items, item)
	return items[max(0, len(items)-limit):]
}

// decide returns the step to take, or the zero step, and the reason.
func (p *Policy) decide(now time.Time, current, slots int) (step, string) {
	// The middle sample stands for all, so one odd sample changes nothing.
	typical := slices.SortedFunc(slices.Values(p.recent), func(a, b sample) int { return cmp.Compare(a.load, b.load) })[growSamples/2]
	if p.judgeLastStep(now, current, typical) {
		return step{to: p.last.from, judged: true}, p.restReason
	}
	if now.Before(p.restUntil) {
		return step{}, fmt.Sprintf("it rests for %v more, since %s", p.restUntil.Sub(now).Round(time.Second), p.restReason)
	}
	if i := slices.IndexFunc(p.recent, func(s sample) bool { return s.obstacle != "" }); i >= 0 {
		return step{}, p.recent[i].obstacle
	}
	if !slices.ContainsFunc(p.recent, func(s sample) bool { return s.wanted <= current }) {
		return p.grow(now, current, slots, typical)
	}
	if p.canShrink(current) {
		return step{to: max(slices.Max(p.enough), int(p.limits.Min))}, fmt.Sprintf("that many subtasks would have been enough for %v", time.Duration(p.calmSamples)*p.interval)
	}
	return step{}, typical.describe()
}

func (p *Policy) canShrink(current int) bool {
	// The oldest sample may cover the end of a higher load. Waiting until it has passed saves a second step.
	stillFalling := p.enough[0] > slices.Max(p.enough[1:])
	return current > int(p.limits.Min) && len(p.enough) == p.calmSamples && slices.Max(p.enough) <= current*2/3 && !stillFalling
}

func (p *Policy) grow(now time.Time, current, slots int, typical sample) (step, string) {
	to := min(typical.wanted, int(p.limits.Max), slots)
	switch {
	case p.recent[growSamples-1].load > steepRise*typical.load:
		return step{}, "the load is still rising"
	case current >= int(p.limits.Max):
		return step{}, typical.describe() + ", but the job is at the top of its range"
	case to <= current:
		return step{}, typical.describe() + ", but the cluster has no free slot"
	}
	if shrank := p.last.to < p.last.from; shrank && now.Sub(p.last.at) < soon+time.Duration(p.calmSamples)*p.interval {
		p.calmSamples = min(calmFactor*p.calmSamples, mostShrinkSamples)
	} else if shrank {
		p.calmSamples = max(p.calmSamples/calmFactor, shrinkSamples)
	}
	return step{to: to, capacity: typical.capacity}, typical.describe()
}

// judgeLastStep checks, once, what came of the last step. It reports whether the step must be taken back.
func (p *Policy) judgeLastStep(now time.Time, current int, typical sample) (takeBack bool) {
	last := &p.last
	if last.to == 0 || last.judged {
		return false
	}
	last.judged = true
	switch {
	case current != last.to:
		p.beginRest(now, fmt.Sprintf("the job could not change to %d subtasks", last.to))
	case float64(last.to) >= testedGrowth*float64(last.from) && typical.obstacle == "" && typical.load >= overloaded && typical.capacity < usefulGain*last.capacity:
		p.beginRest(now, fmt.Sprintf("%d subtasks were no faster than %d: a service that they share, or the machines, may be the limit", last.to, last.from))
		return true
	default:
		p.rest = 0
	}
	return false
}

func (p *Policy) beginRest(now time.Time, reason string) {
	p.rest = min(max(2*p.rest, shortestRest), longestRest)
	p.restUntil, p.restReason = now.Add(p.rest), reason
}
