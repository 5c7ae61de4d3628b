// Times is a job for tests of event time and of clocks. It follows a file with one second since the
// epoch on each line. It counts them by tens, and writes each that it has not seen in the last hour.
// With --pairs it joins the odd seconds with the even ones instead.
package main

import (
	"flag"
	"fmt"
	"time"

	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/stream"
)

var (
	input  = flag.String("input", "", "the file to follow")
	output = flag.String("output", "", "the folder to write to")
	pairs  = flag.Bool("pairs", false, "write each odd second with each even one of the next ten")
)

func main() {
	stream.Main("times", func(job *stream.Job) {
		lines := stream.Read(job, "in", func(*stream.Subtask) stream.Reader[int64, int] { return numbers{*input} })
		if *pairs {
			join(lines.WithEventTime(second, stream.MaxDisorder(100*time.Second)))
			return
		}
		seconds := lines.WithEventTime(second)
		counts := stream.SumWindows(stream.Whole(seconds).Window(stream.Tumbling(10*time.Second)).DropLate(), "tens", func(int64) int { return 1 })
		firsts := stream.Deduplicate(stream.KeyBy(seconds, func(n int64) int64 { return n }), "once", stream.TTL(time.Hour))
		stream.Union(
			stream.Map(counts, func(w stream.Window[struct{}, int]) string { return fmt.Sprint(w.Start.Unix(), ":", w.Value) }),
			stream.Map(firsts, func(n int64) string { return fmt.Sprint("first ", n) }),
		).Write("out", file.LineSink(*output))
	})
}

func second(n int64) time.Time { return time.Unix(n, 0) }

func join(seconds stream.Stream[int64]) {
	side := func(parity int64) stream.Keyed[struct{}, int64] {
		return stream.Whole(stream.Filter(seconds, func(n int64) bool { return n%2 == parity }))
	}
	joined := stream.Join(side(1), side(0)).DropLate().Within("pairs", 0, 10*time.Second)
	stream.Map(joined, func(p stream.Pair[int64, int64]) string { return fmt.Sprint(p.Left, "-", p.Right) }).Write("out", file.LineSink(*output))
}
