package simulation

import (
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

// autoscaleInterval is short, so that a job takes steps in the midst of a seed's faults.
const autoscaleInterval = time.Second

// autoscale gives a job a range, such as "1..3", and a load of so many busy subtasks.
func (w *world) autoscale(name, limits string, load float64) {
	least, most, _ := strings.Cut(limits, "..")
	w.setLoad(name, load)
	w.ask("autoscale", func(c *lifecycle.Cluster) error {
		_, err := c.Autoscale(name, &weirpb.ParallelismRange{Min: uint32(must(strconv.Atoi(least))), Max: uint32(must(strconv.Atoi(most)))}, nil, w.patience())
		return err
	})
}

func (w *world) setLoad(name string, load float64) {
	if r := w.records[name]; r != nil {
		w.jobs[r.Run].load = load
	}
}

// A meter adds up what each subtask of a worker does under its job's load. The load is only reported: it does not slow the worker.
type meter struct{ uptime, idle, records, lag float64 }

// withLoad adds another second to the statistics of a running worker.
func (w *worker) withLoad(stats *weirpb.Stats) *weirpb.Stats {
	if w.parts == nil || w.job.load == 0 {
		return stats
	}
	const recordsPerSecond = 1000
	m, load := &w.meter, w.job.load/float64(len(w.parts))
	busy := min(load, 1)
	m.uptime, m.idle, m.records, m.lag = m.uptime+1, m.idle+1-busy, m.records+busy*recordsPerSecond, m.lag+(load-busy)*recordsPerSecond
	stats.Uptime, stats.Tasks = durationpb.New(time.Duration(m.uptime*1e9)), nil
	for subtask, part := range w.parts {
		if part != nil {
			stats.Tasks = append(stats.Tasks, &weirpb.Stats_Task{
				Subtask: uint32(subtask), RecordsIn: uint64(m.records), Idle: durationpb.New(time.Duration(m.idle * 1e9)),
				Counters: []*weirpb.Stats_Counter{{Operator: "copy", Name: "lag", Gauge: true, Value: int64(m.lag)}},
			})
		}
	}
	return stats
}

// checkAutoscaling checks a change of parallelism that leaves a job's range as it is, and that no failure or upgrade explains.
func (j *job) checkAutoscaling(before, after *weirpb.JobRecord) {
	limits, n := after.Spec.Autoscale, after.Spec.Parallelism
	if limits == nil || n == before.Spec.Parallelism || !proto.Equal(limits, before.Spec.Autoscale) || !proto.Equal(before.Operation, after.Operation) {
		return
	}
	if before.Operation != nil {
		violated("the job autoscales during operation %s", before.Operation.Id)
	}
	if lifecycle.Within(limits, before.Spec.Parallelism) == before.Spec.Parallelism && lifecycle.Within(limits, n) != n {
		violated("the job autoscales to %d, outside %v", n, limits)
	}
	j.w.tally["autoscaling step"]++
}
