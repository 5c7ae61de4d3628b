package history

import (
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/jobmanager/flow"
)

// minWindow is the shortest time over which a rate is computed.
const minWindow = time.Second

// A reading is what one status says of a job.
type reading struct {
	time    time.Time
	running bool
	// levels has the figures that are not rates.
	levels point
	// latest and earlier are from the workers' latest reports, and from those of a few seconds before.
	latest, earlier totals
}

// totals are what the workers of one attempt have counted.
type totals struct {
	run     string
	attempt uint32
	// uptime is the mean of the workers' own clocks, and zero unless all have reported.
	uptime     time.Duration
	read, late int64
}

func read(job *weirpb.JobStatus) reading {
	r := reading{
		time: job.Now.AsTime(), running: job.State == weirpb.JobState_RUNNING, levels: unknown(),
		latest: totalsOf(job, (*weirpb.WorkerStatus).GetStats), earlier: totalsOf(job, (*weirpb.WorkerStatus).GetEarlier),
	}
	if n := len(job.Retained); n > 0 {
		r.levels[checkpointTime], r.levels[checkpointSize] = float32(slowestCheckpoint(job).Seconds()), float32(job.Retained[n-1].StateBytes)
	}
	if !r.running {
		return r
	}
	subtasks := flow.Subtasks(flow.Of(job))
	if records, ok := flow.TotalLag(subtasks); ok {
		r.levels[lag] = float32(records)
	}
	if delay, ok := flow.WatermarkDelay(subtasks, r.time); ok {
		r.levels[watermarkDelay] = float32(delay)
	}
	return r
}

func totalsOf(job *weirpb.JobStatus, report func(*weirpb.WorkerStatus) *weirpb.Stats) totals {
	t := totals{run: job.Run, attempt: job.Attempt}
	for _, worker := range job.Workers {
		stats := report(worker)
		if len(stats.GetTasks()) == 0 {
			return totals{}
		}
		t.uptime += stats.Uptime.AsDuration() / time.Duration(len(job.Workers))
		for _, task := range stats.Tasks {
			t.late += flow.Count(task, flow.LateCounter)
			if task.Source {
				t.read += int64(task.RecordsIn)
			}
		}
	}
	return t
}

// slowestCheckpoint looks at the last checkpoint, at the others since the last sample, and at the one in flight.
func slowestCheckpoint(job *weirpb.JobStatus) time.Duration {
	now, slowest := job.Now.AsTime(), job.Retained[len(job.Retained)-1].Duration.AsDuration()
	for _, c := range job.History {
		if completed := c.Completed.AsTime(); now.Sub(completed) <= SampleInterval {
			slowest = max(slowest, completed.Sub(c.Triggered.AsTime()))
		}
	}
	if triggered := job.InFlight.GetTriggered(); triggered != nil {
		slowest = max(slowest, now.Sub(triggered.AsTime()))
	}
	return slowest
}

// A meter turns totals into rates. It measures from one sample to the next, so that it misses no burst.
type meter struct{ last totals }

func (m *meter) measure(r reading) point {
	p, from, to := r.levels, m.last, r.latest
	if !r.running {
		p[rate] = 0
		return p
	}
	if from.run != to.run || from.attempt != to.attempt {
		from = r.earlier // Each attempt counts from zero.
	}
	if window := to.uptime - from.uptime; from.uptime > 0 && window >= minWindow {
		perSecond := func(records int64) float32 { return float32(float64(max(records, 0)) / window.Seconds()) }
		p[rate], p[late] = perSecond(to.read-from.read), perSecond(to.late-from.late)
		m.last = to
	}
	return p
}
