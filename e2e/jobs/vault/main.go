// Command vault keeps its users' secrets in every kind of keyed state, in a window and in a broadcast table. It writes no output.
package main

import (
	"context"
	"flag"
	"time"

	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/stream"
)

type deposit struct {
	User, Secret string
	// Clear takes the user's value away.
	Clear bool
	// Slow has the deposit take as long as --delay says.
	Slow bool
}

var start = time.Date(2020, time.January, 1, 0, 0, 0, 0, time.UTC)

func main() {
	input := flag.String("input", "", "a folder to watch for deposits")
	delay := flag.Duration("delay", 0, "how long a slow deposit takes to keep; with a delay, deposits queue for that and are not checked first")
	stream.Main("vault", func(job *stream.Job) {
		read := func(id string) stream.Stream[deposit] {
			return stream.Read(job, id, file.JSON[deposit](*input, file.Watch(50*time.Millisecond)))
		}
		deposits := read("deposits").WithEventTime(func(deposit) time.Time { return start })
		if *delay == 0 {
			deposits = stream.MapAsync(deposits, "check", func(_ context.Context, d deposit) (deposit, error) { return d, nil })
		}
		byUser := stream.KeyBy(deposits, func(d deposit) string { return d.User })
		stream.CollectWindows(byUser.Window(stream.Tumbling(time.Hour)).DropLate(), "hourly")
		updates := stream.Broadcast(read("updates"))
		stream.Process(byUser, "keep", func(s *stream.Scope[string], _ func(struct{})) func(deposit) error {
			stream.NewTable(s, "table", updates, func(d deposit, table stream.TableWriter[string, string]) error {
				table.Set(d.User, d.Secret)
				return nil
			})
			return keep(s, *delay)
		})
	})
}

func keep(s *stream.Scope[string], delay time.Duration) func(deposit) error {
	last, all, byLength := stream.NewValue[string](s, "last"), stream.NewList[string](s, "all"), stream.NewMap[int, string](s, "by-length")
	timer := stream.NewTimer(s, "timer", func(time.Time) error { return nil })
	return func(d deposit) error {
		if d.Slow {
			time.Sleep(delay)
		}
		if d.Clear {
			last.Clear()
			return nil
		}
		last.Set(d.Secret)
		all.Append(d.Secret)
		byLength.Set(len(d.Secret), d.Secret)
		timer.Set(start.Add(time.Hour))
		return nil
	}
}
