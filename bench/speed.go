package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/bench/results"
	"github.com/weirstream/weir/e2e/cluster"
)

// speedInterval puts several checkpoints into even the shortest run.
const speedInterval = 2 * time.Second

var twoTaskManagers = cluster.Options{TaskManagers: 2}

func (l load) speed(t cluster.T) results.Figures {
	return newJob(t, l, twoTaskManagers).timeToFinish(speedInterval)
}

func (j *job) timeToFinish(interval time.Duration, jobArgs ...string) results.Figures {
	peak := watchMemory(j.t, j.Cluster)
	j.submit(interval, jobArgs...)
	status := j.finish()
	took := status.Ended.AsTime().Sub(j.deployed()).Seconds()
	return results.Figures{
		results.Rate: float64(j.records) / took, seconds: took, peakMemory: mebibytes(peak()),
		checkpointSize: mebibytes(status.Retained[len(status.Retained)-1].StateBytes),
		"checkpoints":  float64(status.CheckpointsCompleted), "restarts": float64(status.FailuresTotal),
	}
}

func (l load) checkpoints(t cluster.T) results.Figures {
	j := newJob(t, l, twoTaskManagers)
	j.submit(time.Second)
	var times results.Samples
	// The first is taken before anything is read.
	for _, c := range j.finish().History[1:] {
		times = append(times, milliseconds(c.Completed.AsTime().Sub(c.Triggered.AsTime())))
	}
	return results.Figures{checkpointTime: times.Median(), "checkpoints": float64(len(times))}
}

// jobOfRow returns what starts the cluster for a row of a speed table, and the row's checkpoint interval.
func jobOfRow(t cluster.T, name string) (start func(cluster.T) *job, interval time.Duration) {
	for _, r := range races {
		if r.name == name {
			return func(t cluster.T) *job { return newJob(t, r.scaled(), twoTaskManagers) }, speedInterval
		}
	}
	for _, p := range pipelines {
		if p.name == name {
			in := newInputs(t)
			return func(t cluster.T) *job { return p.newJob(t, in) }, defaultInterval
		}
	}
	for _, q := range slices.Concat(nexmarkQueries()) {
		if q.name == name {
			return q.newJob, defaultInterval
		}
	}
	t.Fatalf("-profile takes a row of a speed table, such as %s", races[0].name)
	return nil, 0
}

// saveProfile runs a row twice, first to learn how long a profile fits into it.
func saveProfile(t cluster.T, name, path string) {
	start, interval := jobOfRow(t, name)
	trial := row{name: name, weir: func(t cluster.T) results.Figures { return start(t).timeToFinish(interval) }}.try(t)
	if t.Failed() {
		return
	}
	j := start(t)
	j.submit(interval)
	left := time.Duration(trial.Runs[results.Weir][seconds]*float64(time.Second)) - time.Since(j.deployed())
	data, err := j.Client.Profile(context.Background(), jobName, 0, "cpu", max(left*7/10, 100*time.Millisecond))
	if err != nil && j.Status(jobName).State == weirpb.JobState_FINISHED {
		t.Fatalf("the job ended before its profile did: try again, or raise -scale")
	}
	check(t, err)
	check(t, os.WriteFile(path, data, 0o666))
	j.finish()
	fmt.Println(path)
}
