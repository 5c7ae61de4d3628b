package stream_test

import (
	"context"
	"fmt"
	"time"

	"github.com/weirstream/weir/stream"
)

// countdown reads the numbers from n down to one. Its position is the next number.
type countdown struct{ n int }

func (c countdown) List(_ context.Context, listing *stream.Listing[int]) error {
	listing.Add(stream.Split[int]{Name: "countdown", Position: c.n})
	return nil
}

func (c countdown) Read(_ context.Context, split stream.Split[int], out *stream.Output[int, int]) error {
	for n := split.Position; n > 0; n-- {
		if err := out.Emit(n, n-1); err != nil {
			return err
		}
	}
	return nil
}

// A source lists its splits and reads one from a position. Weir does the rest.
func ExampleSource() {
	source := func(*stream.Subtask) stream.Reader[int, int] { return countdown{10} }
	show := func(*stream.Subtask) func(int) error {
		return func(n int) error {
			_, err := fmt.Println(n)
			return err
		}
	}
	stream.Main("countdown", func(job *stream.Job) {
		stream.Read(job, "numbers", source).Write("out", show)
	})
}

// An operator reports each key that has been silent for a minute.
func ExampleNewWallTimer() {
	watch := func(s *stream.Scope[string], emit func(string)) func(string) error {
		silence := stream.NewWallTimer(s, "silence", func(time.Time) error {
			emit(s.Key())
			return nil
		})
		return func(string) error {
			silence.Set(s.Now().Add(time.Minute))
			return nil
		}
	}
	var heartbeats stream.Stream[string] // from stream.Read
	stream.Process(stream.KeyBy(heartbeats, func(host string) string { return host }), "watch", watch)
}
