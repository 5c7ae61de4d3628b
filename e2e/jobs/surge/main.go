// Surge counts the ids of each key, and sleeps over each, so that its speed follows its parallelism on any
// machine. A test offers the ids by writing to the file "offered" how many there are, and then "end" after that.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/stream"
)

func main() {
	dir := flag.String("dir", "", "the folder for output and for the test's instructions")
	keys := flag.Int64("keys", 1, "how many keys there are")
	cost := flag.Duration("cost", 0, "how long each id takes")
	stream.Main("surge", func(job *stream.Job) {
		ids := stream.Read(job, "ids", func(s *stream.Subtask) stream.Reader[int64, int64] {
			return &queue{filepath.Join(*dir, "offered"), s.Gauge("lag")}
		})
		keyed := stream.KeyBy(ids, func(id int64) int64 { return id % *keys })
		counted := stream.Process(keyed, "count", func(s *stream.Scope[int64], emit func([2]int64)) func(int64) error {
			counts := stream.NewValue[int64](s, "count")
			return func(id int64) error {
				time.Sleep(*cost)
				seen, _ := counts.Get()
				counts.Set(seen + 1)
				emit([2]int64{id, seen})
				return nil
			}
		})
		counted.Write("out", file.JSONSink[[2]int64](filepath.Join(*dir, "out")))
	})
}

// queue is a source with one split, whose position is the next id.
type queue struct {
	path string
	lag  stream.Gauge
}

func (q *queue) List(_ context.Context, listing *stream.Listing[int64]) error {
	listing.Add(stream.Split[int64]{Name: "ids", Endless: true})
	return nil
}

func (q *queue) Read(ctx context.Context, split stream.Split[int64], out *stream.Output[int64, int64]) error {
	const maxBatch = 64
	for next := split.Position; ; {
		text, err := os.ReadFile(q.path)
		if err != nil {
			return err
		}
		var offered int64
		var end string
		_, _ = fmt.Sscan(string(text), &offered, &end) // The second word is mostly missing.
		q.lag.Set(offered - next)
		var ids []int64
		for ; next < offered && len(ids) < maxBatch; next++ {
			ids = append(ids, next)
		}
		switch {
		case len(ids) > 0:
			err = out.EmitAll(ids, func(i int) int64 { return ids[i] + 1 })
		case end != "":
			return nil
		default:
			err = retry.Sleep(ctx, 20*time.Millisecond)
		}
		if err != nil {
			return err
		}
	}
}
