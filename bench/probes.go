package main

import (
	"os"
	"path/filepath"

	"github.com/weirstream/weir/bench/results"
	"github.com/weirstream/weir/e2e/cluster"
)

// latency counts every record of a thirty-second run, the first ones too.
func latency(t cluster.T) results.Figures {
	j := newJob(t, load{workload: "latency", records: 30 * million, keys: million}.scaled(), twoTaskManagers)
	j.submit(defaultInterval)
	j.AwaitFinished(jobName)
	h := results.Histogram(outputOf[results.Bucket](j))
	if h.Records() != j.records {
		t.Fatalf("%d of %d records were timed", h.Records(), j.records)
	}
	return results.Figures{
		latencyP50: milliseconds(h.Percentile(50)), latencyP99: milliseconds(h.Percentile(99)), latencyMax: milliseconds(h.Percentile(100)),
	}
}

// pauses upgrades count at full speed, and then spreads it from two TaskManagers to three.
func pauses(t cluster.T) results.Figures {
	warmUp := load{records: 10 * million}.scaled().records
	j := newJob(t, load{workload: "pauses", records: endless, keys: million}, cluster.Options{TaskManagers: 3})
	next := anotherBinary(t, jobPackage)
	j.submit(speedInterval)
	upgraded := j.awaitSaved(warmUp).Attempt
	j.Must("upgrade", jobName, next)
	rescaled := j.Status(jobName).Attempt
	j.Must("rescale", jobName, "3")
	j.awaitSaved(warmUp)
	j.Must("stop", jobName)

	figures, spans := results.Figures{}, outputOf[results.Span](j)
	for name, attempt := range map[string]uint32{upgradePause: upgraded, rescalePause: rescaled} {
		pause, ok := results.Pause(spans, int(attempt))
		if !ok {
			t.Fatalf("attempt %d or the next did not end in an orderly stop: %v", attempt, j.Status(jobName).Failures)
		}
		figures[name] = pause.Seconds()
	}
	return figures
}

// anotherBinary is a job with a byte added, so that no TaskManager has it yet.
func anotherBinary(t cluster.T, program string) string {
	binary, err := os.ReadFile(cluster.Binary(t, program))
	check(t, err)
	path := filepath.Join(t.TempDir(), jobName)
	check(t, os.WriteFile(path, append(binary, 0), 0o777))
	return path
}
