package main

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirstream/weir/bench/results"
	"github.com/weirstream/weir/client/reads"
	"github.com/weirstream/weir/e2e/cluster"
)

const (
	readRate   = "keys_per_s"
	recordRate = "records_per_s"

	keysPerSecond = 20_000
	keysPerCall   = 20
	// readWarmUp is how long the job runs before the reads begin.
	readWarmUp = 2 * time.Second
)

// liveReads reads random keys through the Go client, from the job of the latency row. Calls start on a fixed
// schedule, whether or not earlier ones have returned, and each is timed from when it was due.
func liveReads(t cluster.T) results.Figures {
	address := cluster.FreeAddress(t)
	l := load{workload: "latency", records: endless, keys: million}
	span := time.Duration(*scale * float64(20*time.Second))
	j := newJob(t, l, cluster.Options{TaskManagers: 2, JobManagerFlags: []string{"--reads", address}})
	j.submit(defaultInterval)
	began := time.Now()
	c, err := reads.New([]string{address}, j.Must("state", "token", jobName))
	check(t, err)
	defer c.Close()
	counts := reads.Value[uint64, uint64](c, jobName, "count/count")
	cluster.Eventually(t, "the first counts", func() bool {
		found, err := readCounts(counts, l.keys)
		check(t, err)
		return found > 0
	})

	const gap = time.Second * keysPerCall / keysPerSecond
	start, calls := began.Add(readWarmUp), max(1, int(span/gap))
	took, errs := make([]time.Duration, calls), make([]error, calls)
	var found atomic.Int64
	var callers sync.WaitGroup
	for i := range calls {
		due := start.Add(time.Duration(i) * gap)
		time.Sleep(time.Until(due))
		callers.Go(func() {
			n, err := readCounts(counts, l.keys)
			took[i], errs[i] = time.Since(due), err
			found.Add(n)
		})
	}
	callers.Wait()
	elapsed := time.Since(start)
	check(t, cmp.Or(errs...))

	ran := time.Since(began)
	j.Must("stop", jobName, "--drain")
	records := results.Histogram(outputOf[results.Bucket](j)).Records()
	slices.Sort(took)
	return results.Figures{
		readRate: float64(calls*keysPerCall) / elapsed.Seconds(), recordRate: float64(records) / ran.Seconds(),
		"found_percent": 100 * float64(found.Load()) / float64(calls*keysPerCall),
		latencyP50:      milliseconds(took[calls/2]), latencyP99: milliseconds(took[calls*99/100]), latencyMax: milliseconds(took[calls-1]),
	}
}

// readCounts reads some random keys, and returns how many have a count. A refused call is made again, which adds to its time.
func readCounts(counts *reads.State[uint64, uint64], allKeys uint64) (found int64, err error) {
	keys := make([]uint64, keysPerCall)
	for i := range keys {
		keys[i] = rand.Uint64N(allKeys)
	}
	answers, err := counts.GetBatch(context.Background(), keys)
	for errors.Is(err, reads.ErrBusy) {
		time.Sleep(100 * time.Millisecond)
		answers, err = counts.GetBatch(context.Background(), keys)
	}
	for _, a := range answers {
		if a.Value > 0 {
			found++
		}
	}
	return found, err
}
