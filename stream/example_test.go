package stream_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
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
	source := func(*stream.Subtask) stream.Reader[int, int] { return countdown{3} }
	run(func(job *stream.Job) {
		stream.Read(job, "numbers", source).Write("out", printed)
	})
	// Output:
	// 3
	// 2
	// 1
}

// The long words of some lines, in capitals.
func ExampleFlatMap() {
	run(func(job *stream.Job) {
		lines := stream.Read(job, "lines", from("a weir holds", "the river"))
		words := stream.FlatMap(lines, func(line string, emit func(string)) {
			for word := range strings.FieldsSeq(line) {
				emit(word)
			}
		})
		long := stream.Filter(words, func(word string) bool { return len(word) > 3 })
		stream.Map(long, strings.ToUpper).Write("out", printed)
	})
	// Output:
	// WEIR
	// HOLDS
	// RIVER
}

// An operator counts each word in keyed state.
func ExampleProcess() {
	count := func(s *stream.Scope[string], emit func(string)) func(string) error {
		seen := stream.NewValue[int](s, "seen")
		return func(word string) error {
			n, _ := seen.Get()
			seen.Set(n + 1)
			emit(fmt.Sprint(word, " ", n+1))
			return nil
		}
	}
	run(func(job *stream.Job) {
		words := stream.Read(job, "words", from("to", "be", "to"))
		stream.Process(stream.KeyBy(words, strings.ToLower), "count", count).Write("out", printed)
	})
	// Output:
	// to 1
	// be 1
	// to 2
}

// Calls run side by side, and their results keep the order of the records.
func ExampleMapAsync() {
	lookUp := func(_ context.Context, id int) (string, error) { return fmt.Sprint("customer ", id), nil }
	run(func(job *stream.Job) {
		stream.MapAsync(stream.Read(job, "ids", from(7, 8)), "look-up", lookUp).Write("out", printed)
	})
	// Output:
	// customer 7
	// customer 8
}

// Records that cannot be parsed go to a side output.
func ExampleTryMap() {
	run(func(job *stream.Job) {
		failures := stream.NewSide[stream.Failed[string]](job)
		stream.TryMap(stream.Read(job, "text", from("12", "a dozen")), strconv.Atoi, failures).Write("numbers", printed)
		stream.Map(failures.Stream(), func(f stream.Failed[string]) string { return "failed: " + f.Record }).Write("failures", printed)
	})
	// Output:
	// 12
	// failed: a dozen
}

// Every subtask has the whole table of prices before it gets its first item.
func ExampleNewTable() {
	type price struct {
		Item  string
		Cents int
	}
	run(func(job *stream.Job) {
		updates := stream.Broadcast(stream.Read(job, "prices", from(price{"tea", 250}, price{"cake", 400}))).LoadFirst()
		items := stream.Read(job, "items", from("cake", "tea"))
		stream.ProcessUnkeyed(items, "price", func(s *stream.Subtask, emit func(price)) func(string) error {
			prices := stream.NewTable(s, "prices", updates, func(p price, table stream.TableWriter[string, int]) error {
				table.Set(p.Item, p.Cents)
				return nil
			})
			return func(item string) error {
				cents, _ := prices.Get(item)
				emit(price{item, cents})
				return nil
			}
		}).Write("out", printed)
	})
	// Output:
	// {cake 400}
	// {tea 250}
}

// An operator reports each host that has been silent for a minute. Here the input ends, which fires the timer at once.
func ExampleNewWallTimer() {
	watch := func(s *stream.Scope[string], emit func(string)) func(string) error {
		silence := stream.NewWallTimer(s, "silence", func(time.Time) error {
			emit(s.Key() + " is silent")
			return nil
		})
		return func(string) error {
			silence.Set(s.Now().Add(time.Minute))
			return nil
		}
	}
	run(func(job *stream.Job) {
		heartbeats := stream.Read(job, "heartbeats", from("db-1", "db-1"))
		stream.Process(stream.KeyBy(heartbeats, strings.ToLower), "watch", watch).Write("out", printed)
	})
	// Output: db-1 is silent
}
