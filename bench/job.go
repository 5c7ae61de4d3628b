package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/bench/expected"
	"github.com/weirstream/weir/e2e/cluster"
)

const (
	jobPackage = "bench/workloads"
	jobName    = "workloads"
)

// A job is a load on a Weir cluster of its own.
type job struct {
	*cluster.Cluster
	load
	t           cluster.T
	parallelism int
	// program is the job's package, and args are its arguments after the workload's name.
	program string
	args    []string
	// verifyOutput fails the run unless what the job has committed is right.
	verifyOutput func()
	// output is the folder that a job on generated records writes to.
	output string
}

// newJob starts a cluster for a job on generated records.
func newJob(t cluster.T, l load, options cluster.Options) *job {
	j := newCluster(t, l, options)
	j.program, j.verifyOutput = jobPackage, j.verifyTotals
	j.useNewFolder()
	return j
}

// useNewFolder makes the next run of a job on generated records write to an empty folder.
func (j *job) useNewFolder() {
	j.output = j.t.TempDir()
	j.args = []string{"--records", fmt.Sprint(j.records), "--keys", fmt.Sprint(j.keys), "--output", j.output}
}

// newCluster starts a cluster, on which the job will fill two TaskManagers. The caller gives the job its program.
func newCluster(t cluster.T, l load, options cluster.Options) *job {
	options.JobManagerFlags = append(options.JobManagerFlags, "--log-json")
	if l.diskMiB > 0 {
		options.TaskManagerFlags = []string{"--memory", fmt.Sprintf("%dMiB", l.diskMiB)}
	}
	return &job{Cluster: cluster.Start(t, options), load: l, t: t, parallelism: 2 * cmp.Or(options.Slots, 1)}
}

// defaultInterval leaves the time between checkpoints to Weir.
const defaultInterval = 0

func (j *job) submit(interval time.Duration, jobArgs ...string) {
	args := []string{"submit", cluster.Binary(j.t, j.program), "--name", jobName, "--parallelism", fmt.Sprint(j.parallelism)}
	if interval != defaultInterval {
		args = append(args, "--checkpoint-interval", interval.String())
	}
	if j.diskMiB > 0 {
		args = append(args, "--backend", "pebble")
	}
	args = append(args, "--")
	if j.workload != "" {
		args = append(args, "--workload", j.workload)
	}
	j.Must(slices.Concat(args, j.args, jobArgs)...)
}

// finish waits for the job's end, and checks its answer.
func (j *job) finish() *weirpb.JobStatus {
	status := j.AwaitFinished(jobName)
	j.verifyOutput()
	return status
}

func (j *job) verifyTotals() {
	var got expected.Answer
	for _, line := range cluster.Committed(j.t, j.output) {
		check(j.t, got.Add([]byte(line)))
	}
	j.verify(j.t, got)
}

// outputOf decodes what a job has committed.
func outputOf[T any](j *job) []T { return committedAs[T](j.t, j.output) }

func committedAs[T any](t cluster.T, folder string) []T {
	lines := cluster.Committed(t, folder)
	all := make([]T, len(lines))
	for i, line := range lines {
		check(t, json.Unmarshal([]byte(line), &all[i]))
	}
	return all
}

// deployed is when the JobManager sent for the job's first workers, before their processes started.
func (j *job) deployed() time.Time {
	for line := range strings.Lines(j.JobManagers[0].Log()) {
		var entry struct{ Msg, TS string }
		if json.Unmarshal([]byte(line), &entry) == nil && entry.Msg == "deploying" {
			at, err := time.Parse("2006-01-02T15:04:05.000Z0700", entry.TS)
			check(j.t, err)
			return at
		}
	}
	j.t.Fatalf("the JobManager has not logged the job's deployment")
	return time.Time{}
}

// awaitSaved waits until the sources have read so many records in this attempt, and then for a checkpoint.
func (j *job) awaitSaved(records uint64) *weirpb.JobStatus {
	read := j.Await(jobName, "its input to be read", func(s *weirpb.JobStatus) bool {
		var n uint64
		for _, w := range s.Workers {
			for _, task := range w.Stats.GetTasks() {
				if task.Source {
					n += task.RecordsIn
				}
			}
		}
		return n >= records
	}).Now.AsTime()
	return j.Await(jobName, "a checkpoint", func(s *weirpb.JobStatus) bool {
		return slices.ContainsFunc(s.Retained, func(c *weirpb.Completed) bool { return c.Triggered.AsTime().After(read) })
	})
}

func mebibytes(n int64) float64 { return float64(n) / (1 << 20) }

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
