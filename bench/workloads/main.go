// Workloads is the job that the benchmarks run. Each workload turns generated
// records into digests, and each subtask ends by writing their count and sum.
// A probe writes times instead.
//
//	workloads --workload count --records 150000000 --keys 1000000 --output DIR
package main

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/stream"
)

// size is how much work a workload does.
type size struct {
	records, keys uint64
	// payload is the bytes of text in each record of latest.
	payload uint
}

// workload adds its operators to a job, and returns its digests.
type workload func(*stream.Job, size) stream.Stream[uint64]

var workloads = map[string]workload{
	"count":   count,
	"latest":  latest,
	"session": session,
	"sliding": sliding,
	"slow":    slow,
	"visits":  visits,
	"words":   words,
}

func main() {
	names := strings.Join(slices.Concat(slices.Sorted(maps.Keys(workloads)), slices.Sorted(maps.Keys(probes))), ", ")
	name := flag.String("workload", "count", "one of "+names)
	records := flag.Uint64("records", 10_000_000, "how many records to generate")
	keys := flag.Uint64("keys", 1_000_000, "how many keys they have")
	payload := flag.Uint("payload", 100, "the bytes of text in each record of latest")
	stay := flag.Bool("stay", false, "stay idle after the last record, until stopped")
	output := flag.String("output", "", "the folder for the totals")
	stream.Main("workloads", func(job *stream.Job) {
		n := size{*records, *keys, *payload}
		if *stay {
			addSilentSource(job)
		}
		switch {
		case workloads[*name] == nil && probes[*name] == nil:
			job.Refuse(fmt.Errorf("--workload must be one of %s", names))
		case *keys == 0:
			job.Refuse(errors.New("--keys must be at least 1"))
		case *output == "":
			job.Refuse(errors.New("--output must name a folder"))
		case probes[*name] != nil:
			probes[*name](job, n, *output)
		default:
			build(job, workloads[*name], n, *output)
		}
	})
}

func build(job *stream.Job, w workload, n size, output string) {
	stream.ProcessUnkeyed(w(job, n), "checksum", checksum).Write("out", file.JSONSink[result](output))
}

// result is one subtask's line of output. A job's answer is the sum of them all.
type result struct {
	Outputs  uint64 `json:"outputs"`
	Checksum string `json:"checksum"`
}

type totals struct{ Outputs, Sum uint64 }

// checksum counts and adds up the digests, in operator state.
func checksum(s *stream.Subtask, emit func(result)) func(uint64) error {
	saved := stream.NewOperatorList[totals](s, "totals")
	var fresh totals
	fold := func() totals {
		for _, part := range saved.Items {
			fresh.Outputs += part.Outputs
			fresh.Sum += part.Sum
		}
		saved.Items, fresh = []totals{fresh}, totals{}
		return saved.Items[0]
	}
	s.OnCheckpoint(func(stream.Checkpoint) error {
		fold()
		return nil
	})
	s.OnEnd(func() error {
		all := fold()
		saved.Items = nil
		emit(result{all.Outputs, fmt.Sprintf("%016x", all.Sum)})
		return nil
	})
	return func(digest uint64) error {
		fresh.Outputs++
		fresh.Sum += digest
		return nil
	}
}
