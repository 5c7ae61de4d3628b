package main

import (
	"fmt"

	"github.com/weirstream/weir/bench/results"
	"github.com/weirstream/weir/e2e/cluster"
)

// A growthCase is the workload latest at one size.
type growthCase struct {
	name, label          string
	records, keys        uint64
	parallelism, payload int
}

var growthCases = []growthCase{
	{"growth-base", "5 M records of 100 bytes, 100 k keys, parallelism 2", 5 * million, 100_000, 2, 100},
	{"growth-keys", "10× the keys", 5 * million, million, 2, 100},
	{"growth-records", "10× the records", 50 * million, 100_000, 2, 100},
	{"growth-parallelism", "10× the parallelism", 5 * million, 100_000, 20, 100},
	{"growth-size", "10× the record size", 5 * million, 100_000, 2, 1000},
}

func growthRows() (all []row) {
	for _, c := range growthCases {
		all = append(all, row{name: c.name, weir: c.costs})
	}
	return all
}

// costs runs the job twice: once to its end, and once to lose a TaskManager when it has all its state.
func (c growthCase) costs(t cluster.T) results.Figures {
	l := load{workload: "latest", records: c.records, keys: c.keys}.scaled()
	payload := fmt.Sprint("--payload=", c.payload)
	j := newJob(t, l, cluster.Options{TaskManagers: 2, Slots: c.parallelism / 2})
	figures := j.timeToFinish(defaultInterval, payload)
	j.Must("delete", jobName)

	j.useNewFolder()
	j.submit(defaultInterval, payload, "--stay")
	j.NewTaskManager().Start()
	j.AwaitTaskManagers(3)
	took, ok := j.recovery(j.awaitSaved(j.records), killHost)
	if !ok {
		t.Fatalf("the job did not recover: %v", j.Status(jobName).Failures)
	}
	figures[recoveryTime] = took.Seconds()
	j.Must("stop", jobName, "--drain")
	j.verifyOutput()
	return figures
}
