// Times is a job for tests of event time and of clocks. It follows a file with one second since the
// epoch on each line. It counts them by tens, and writes each that it has not seen in the last hour.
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
)

func main() {
	stream.Main("times", func(job *stream.Job) {
		seconds := stream.Read(job, "in", func(*stream.Subtask) stream.Reader[int64, int] { return numbers{*input} }).
			WithEventTime(func(n int64) time.Time { return time.Unix(n, 0) })
		counts := stream.SumWindows(stream.Whole(seconds).Window(stream.Tumbling(10*time.Second)).DropLate(), "tens", func(int64) int { return 1 })
		firsts := stream.Deduplicate(stream.KeyBy(seconds, func(n int64) int64 { return n }), "once", stream.TTL(time.Hour))
		stream.Union(
			stream.Map(counts, func(w stream.Window[struct{}, int]) string { return fmt.Sprint(w.Start.Unix(), ":", w.Value) }),
			stream.Map(firsts, func(n int64) string { return fmt.Sprint("first ", n) }),
		).Write("out", file.LineSink(*output))
	})
}
