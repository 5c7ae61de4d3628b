package main

import (
	"iter"
	"syscall"

	"github.com/weirstream/weir/bench/expected"
	"github.com/weirstream/weir/bench/results"
	"github.com/weirstream/weir/e2e/cluster"
)

const pipelinePackage = "bench/pipelines"

// A pipeline is a race on records that come from outside the engine, and go back there.
type pipeline struct {
	race
	via func(*inputs, cluster.T, load) ends
}

// ends are where one run reads and writes.
type ends struct {
	// args name them to Weir's job and to flink.py alike.
	args []string
	// input reads the records that the run is given, and output those that it has committed, as JSON.
	input, output iter.Seq[[]byte]
}

// prepare returns the arguments for one run, and a function that fails the run unless its output is right.
func (p pipeline) prepare(t cluster.T, in *inputs) (args []string, verify func()) {
	l := p.scaled()
	e := p.via(in, t, l)
	// Otherwise this run would pay for writing the input, or the last run's output, to disk.
	syscall.Sync()
	// Counting the input also brings it back into the system's cache, so that neither engine waits for the disk.
	var records uint64
	for range e.input {
		records++
	}
	if records != l.records {
		t.Fatalf("the input has %d records, and should have %d", records, l.records)
	}
	return e.args, func() {
		if err := expected.Pipelines[l.workload].Check(l.records, l.keys, e.output); err != nil {
			t.Fatalf("wrong answer: %v", err)
		}
	}
}

func (p pipeline) newJob(t cluster.T, in *inputs) *job {
	args, verify := p.prepare(t, in)
	j := newCluster(t, p.scaled(), twoTaskManagers)
	j.program, j.args, j.verifyOutput = pipelinePackage, args, verify
	return j
}

func (p pipeline) speed(in *inputs) run {
	return func(t cluster.T) results.Figures {
		j := p.newJob(t, in)
		figures := j.timeToFinish(defaultInterval)
		figures[recordCPU] = 1000 * milliseconds(endedWorkersCPU(t, j.Cluster)) / float64(j.records)
		return figures
	}
}
