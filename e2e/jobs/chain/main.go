// Chain passes each id through a chain of keyed operators. Each counts the ids of
// each key, and adds the count to the record. The job writes the sum of all those
// counts, which does not depend on the order of the records.
package main

import (
	"flag"
	"fmt"
	"path/filepath"

	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/e2e/ledger"
	"github.com/weirstream/weir/stream"
)

type record struct {
	ID, Sum int64
	Padding [6]int64
}

func main() {
	feed := ledger.FeedFlags()
	operators := flag.Int64("operators", 1, "how many keyed operators there are")
	keys := flag.Int64("keys", 1, "how many keys each has")
	stream.Main("chain", func(job *stream.Job) {
		records := stream.Map(stream.Read(job, "ids", feed.Source), func(id int64) record { return record{ID: id} })
		for i := range *operators {
			keyed := stream.KeyBy(records, func(r record) int64 { return (r.ID + i) % *keys })
			records = stream.Process(keyed, fmt.Sprint("count-", i), count(i == *operators-1))
		}
		sums := stream.Map(records, func(r record) int64 { return r.Sum })
		sums.Write("out", file.JSONSink[int64](filepath.Join(feed.Dir, "out")))
	})
}

// count makes one operator of the chain. The last emits only its total, at the end.
func count(last bool) func(*stream.Scope[int64], func(record)) func(record) error {
	return func(s *stream.Scope[int64], emit func(record)) func(record) error {
		if last {
			emit = total(s.Subtask, emit)
		}
		counts := stream.NewValue[record](s, "count")
		return func(r record) error {
			seen, _ := counts.Get()
			counts.Set(record{ID: r.ID, Sum: seen.Sum + 1})
			r.Sum += seen.Sum + 1
			emit(r)
			return nil
		}
	}
}

func total(s *stream.Subtask, emit func(record)) func(record) {
	sums := stream.NewOperatorList[int64](s, "total")
	s.OnEnd(func() error {
		for _, sum := range sums.Items {
			emit(record{Sum: sum})
		}
		return nil
	})
	return func(r record) {
		if len(sums.Items) == 0 {
			sums.Items = []int64{0}
		}
		sums.Items[0] += r.Sum
	}
}
