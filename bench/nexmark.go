package main

import (
	"fmt"
	"sync"

	"github.com/weirstream/weir/bench/expected"
	"github.com/weirstream/weir/bench/nexmark/events"
	"github.com/weirstream/weir/bench/nexmark/loops"
	"github.com/weirstream/weir/bench/results"
	"github.com/weirstream/weir/e2e/cluster"
)

const nexmarkPackage = "bench/nexmark"

// nexmarkSizes are the millions of events that Flink takes about 10 s for, on two cores. Flink cannot run q6.
var nexmarkSizes = []struct {
	query      string
	heap, disk float64
}{
	{"q0", 20, 20}, {"q1", 16, 16}, {"q2", 20, 20}, {"q3", 16, 12}, {"q4", 4, 1.5}, {"q5", 8, 6}, {"q7", 3, 1}, {"q8", 16, 12},
	{"q9", 2, 0.7}, {"q10", 3, 3}, {"q11", 6, 1.5}, {"q12", 10, 10}, {"q13", 12, 12}, {"q14", 12, 12}, {"q15", 4, 3}, {"q16", 1.5, 0.6},
	{"q17", 6, 5}, {"q18", 4, 2}, {"q19", 3, 1.5}, {"q20", 4, 1.2}, {"q21", 5, 5}, {"q22", 7, 7},
}

// The targets are for each query's speed-up, and for their geometric mean on each backend.
const nexmarkTarget, nexmarkMeanTarget = 3, 10

// A query is a race on Nexmark's events.
type query struct{ race }

// nexmarkQueries has all queries on heap, and then all on disk, so that one Flink cluster serves each half.
func nexmarkQueries() (heap, disk []query) {
	on := func(backend, name string, millions float64, diskMiB int) query {
		l := load{workload: name, records: uint64(millions * million), diskMiB: diskMiB}
		return query{race{"nexmark-" + name + "-" + backend, name, l, nexmarkTarget}}
	}
	for _, size := range nexmarkSizes {
		heap = append(heap, on("heap", size.query, size.heap, 0))
		disk = append(disk, on("disk", size.query, size.disk, 1024))
	}
	return heap, disk
}

func nexmarkSuite(heading string, queries []query) results.Suite {
	suite := results.Suite{Heading: heading, MeanTarget: nexmarkMeanTarget}
	for _, q := range queries {
		suite.Speeds = append(suite.Speeds, q.tableRow())
	}
	return suite
}

func (q query) newJob(t cluster.T) *job {
	j, output := newCluster(t, q.scaled(), twoTaskManagers), t.TempDir()
	j.program, j.args = nexmarkPackage, []string{"--records", fmt.Sprint(j.records), "--output", output}
	j.verifyOutput = func() { q.verifyFolder(t, output) }
	return j
}

// speed starts its clock when all subtasks are running, as Flink's does. That is when the first checkpoint is triggered, before anything is read.
func (q query) speed(t cluster.T) results.Figures {
	j := q.newJob(t)
	peak := watchMemory(t, j.Cluster)
	j.submit(defaultInterval)
	began := j.Status(jobName).History[0].Triggered.AsTime()
	status := j.finish()
	took, last := status.Ended.AsTime().Sub(began).Seconds(), status.History[len(status.History)-1]
	return results.Figures{
		results.Rate: float64(j.records) / took, seconds: took, peakMemory: mebibytes(peak()),
		"last_checkpoint_s": last.Completed.AsTime().Sub(last.Triggered.AsTime()).Seconds(),
		recordCPU:           1000 * milliseconds(endedWorkersCPU(t, j.Cluster)) / float64(j.records),
	}
}

var nexmarkEvents = sync.OnceValue(events.NewGenerator)

// verifyFolder fails the run unless an engine has committed the plain loop's answer to the folder.
func (q query) verifyFolder(t cluster.T, folder string) {
	got, err := loops.Written(q.workload, folder)
	check(t, err)
	l := q.scaled()
	l.compare(t, got, func() expected.Answer { return loops.Answer(l.workload, l.records, nexmarkEvents().At) })
}
