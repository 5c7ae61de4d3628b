package main

import (
	"fmt"
	"sync"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/bench/expected"
	"github.com/weirstream/weir/bench/nexmark/events"
	"github.com/weirstream/weir/bench/nexmark/loops"
	"github.com/weirstream/weir/bench/results"
	"github.com/weirstream/weir/e2e/cluster"
)

const nexmarkPackage = "bench/nexmark"

// nexmarkSizes are the millions of events that Flink takes up to about 10 s for, on two cores. Flink cannot run q6.
var nexmarkSizes = []struct {
	query      string
	heap, disk float64
}{
	{"q0", 15, 15}, {"q1", 15, 15}, {"q2", 15, 15}, {"q3", 14, 11}, {"q4", 3, 0.9}, {"q5", 4, 3}, {"q7", 2.4, 1.3}, {"q8", 10, 8},
	{"q9", 1.4, 0.7}, {"q10", 3, 3}, {"q11", 4, 1.3}, {"q12", 7, 7}, {"q13", 12, 12}, {"q14", 14, 14}, {"q15", 2, 1.6}, {"q16", 0.7, 0.4},
	{"q17", 7, 6}, {"q18", 4, 2.8}, {"q19", 3, 1.8}, {"q20", 3, 1.6}, {"q21", 4, 4}, {"q22", 9, 9},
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
	began := j.Await(jobName, "its first checkpoint", func(s *weirpb.JobStatus) bool { return len(s.History) > 0 }).History[0].Triggered.AsTime()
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
