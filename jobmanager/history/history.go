// Package history remembers the last hour and the last day of each job, for the dashboard's charts.
//
// It only computes: the leader shows it each job's status every [SampleInterval], and each change of a job's
// record. All of it is in the leader's memory, so the next leader's charts start empty. That leader marks only
// the restarts and upgrades that the job's record still holds.
//
// A job takes 16 KiB for its figures, however wide it is, and at most 32 KiB for its events.
package history

import (
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
)

// SampleInterval is how often to call [Recorder.Sample]. Each of the hour's steps then has two samples.
const SampleInterval = 5 * time.Second

// A Recorder holds the history of every job, by name. A job that takes the name of one that has ended
// continues its history. Any goroutine may call its methods.
type Recorder struct {
	since time.Time

	mu   sync.Mutex
	jobs map[string]*job
}

type job struct {
	hour, day series
	meter     meter
	events    events
}

// New starts the history of a leader that finds these jobs.
func New(now time.Time, records []*weirpb.JobRecord) *Recorder {
	r := &Recorder{since: now, jobs: make(map[string]*job)}
	for _, record := range records {
		r.add(record.Name).events.recall(record)
	}
	return r
}

func (r *Recorder) add(name string) *job {
	if r.jobs[name] == nil {
		r.jobs[name] = &job{hour: series{span: time.Hour, step: 10 * time.Second}, day: series{span: 24 * time.Hour, step: 5 * time.Minute}}
	}
	return r.jobs[name]
}

// Changed takes in a change of a job's record. before is nil for a new job, and after for a deleted one.
func (r *Recorder) Changed(now time.Time, before, after *weirpb.JobRecord) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if after == nil {
		delete(r.jobs, before.Name)
		return
	}
	r.add(after.Name).events.compare(now, before, after)
}

// Sample takes in a job's whole status. It ignores a job that has ended, or has been deleted since.
func (r *Recorder) Sample(status *weirpb.JobStatus) {
	if status.Ended != nil {
		return
	}
	now := read(status)
	r.mu.Lock()
	defer r.mu.Unlock()
	if j := r.jobs[status.Name]; j != nil {
		p := j.meter.measure(now)
		j.hour.add(now.time, p)
		j.day.add(now.time, p)
	}
}

// Of returns the hour or the day up to now. It is empty for a job that is not known.
func (r *Recorder) Of(request *weirpb.HistoryRequest, now time.Time) *weirpb.History {
	r.mu.Lock()
	defer r.mu.Unlock()
	h := &weirpb.History{Since: timestamppb.New(r.since)}
	j := r.jobs[request.Name]
	if j == nil {
		return h
	}
	if request.Day {
		j.day.fill(h, now)
	} else {
		j.hour.fill(h, now)
	}
	h.Events = j.events.since(h.Start.AsTime())
	return h
}
