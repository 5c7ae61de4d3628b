// Stalls is a job for tests of monitoring. Its --stage picks what is wrong with it.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/connector/generator"
	"github.com/weirstream/weir/stream"
)

var (
	stage = flag.String("stage", "shop", "which job to build")
	text  = flag.String("text", "", "the key and the error of the stage \"hostile\"")
	path  = flag.String("file", "", "the input of the stage \"lines\", or the file that blocks the stage \"jam\"")
	_     = flag.String("password", "", "an argument that must show nowhere")
)

var stages = map[string]func(*stream.Job){
	"shop": shop, "hostile": hostile, "healthy": healthy, "slow": slow, "calls": calls, "hot": hot,
	"watermark": watermark, "barrier": barrier, "commit": commit, "loop": loop, "table": table,
	"tardy": tardy, "jam": jam, "unlucky": unlucky(true), "mended": unlucky(false), "lines": lines,
}

func main() { stream.Main("stalls", func(job *stream.Job) { stages[*stage](job) }) }

func numbers(job *stream.Job, perSecond float64) stream.Stream[uint64] {
	return stream.Read(job, "numbers", generator.Paced(generator.Endless, perSecond, func(i uint64, _ time.Time) uint64 { return i }))
}

func discard[T any](*stream.Subtask) func(T) error { return func(T) error { return nil } }

// work adds the keyed operator "work", which calls handle for each record.
func work(in stream.Stream[uint64], key func(uint64) string, handle func(*stream.Scope[string]) error) {
	stream.Process(stream.KeyBy(in, key), "work", func(s *stream.Scope[string], _ func(uint64)) func(uint64) error {
		return func(uint64) error { return handle(s) }
	})
}

func spread(i uint64) string { return strconv.FormatUint(i%1000, 10) }

func dawdle(*stream.Scope[string]) error {
	time.Sleep(time.Millisecond)
	return nil
}

func healthy(job *stream.Job) {
	stream.Read(job, "ticks", ticks(1, 0)).WithEventTime(time.UnixMicro).Write("out", func(s *stream.Subtask) func(int64) error {
		seen := s.Counter(`seen "so far"`)
		s.Gauge("level").Set(-7)
		return func(int64) error {
			seen.Add(1)
			return nil
		}
	})
}

func slow(job *stream.Job) { work(numbers(job, 50_000), spread, dawdle) }

func hot(job *stream.Job) {
	work(numbers(job, 1200), func(i uint64) string {
		if i%20 > 0 {
			return "whale"
		}
		return spread(i)
	}, dawdle)
}

func calls(job *stream.Job) {
	stream.MapAsync(numbers(job, 50_000), "ask", func(_ context.Context, i uint64) (uint64, error) {
		time.Sleep(20 * time.Millisecond)
		return i, nil
	}, stream.Concurrency(2)).Write("out", discard)
}

func watermark(job *stream.Job) {
	stream.Read(job, "ticks", ticks(2, 1)).WithEventTime(time.UnixMicro).Write("out", discard)
}

func barrier(job *stream.Job) {
	work(numbers(job, 50), spread, func(s *stream.Scope[string]) error {
		if s.Index() == 1 {
			<-s.Context().Done()
		}
		return nil
	})
}

// jam is stuck in its handler for as long as --file exists. It has enough state for a rescale to use followers.
func jam(job *stream.Job) {
	stream.Process(stream.KeyBy(numbers(job, 50), spread), "work", func(s *stream.Scope[string], _ func(uint64)) func(uint64) error {
		ballast := stream.NewValue[[]byte](s, "ballast")
		return func(i uint64) error {
			if i == 0 {
				noise := make([]byte, 2<<20)
				rand.Read(noise)
				ballast.Set(noise)
			}
			for _, err := os.Stat(*path); err == nil && s.Context().Err() == nil; _, err = os.Stat(*path) {
				time.Sleep(10 * time.Millisecond)
			}
			return nil
		}
	})
}

// unlucky has one record with the key "13", and may panic on it.
func unlucky(panics bool) func(*stream.Job) {
	return func(job *stream.Job) {
		work(numbers(job, 50), func(i uint64) string { return strconv.FormatUint(i, 10) }, func(s *stream.Scope[string]) error {
			if panics && s.Key() == "13" {
				panic("unlucky")
			}
			return nil
		})
	}
}

// lines rejects each line of --file that is not a number.
func lines(job *stream.Job) { stream.Read(job, "lines", file.JSON[int](*path)).Write("out", discard) }

// tardy has all that the dashboard has a chart for. Half of its records are an hour late.
func tardy(job *stream.Job) {
	stamped := stream.Read(job, "ticks", ticks(1, 0)).WithEventTime(func(micros int64) time.Time {
		return time.UnixMicro(micros).Add(-time.Hour * time.Duration(micros%2))
	})
	seconds := stream.Whole(stamped).Window(stream.Tumbling(time.Second)).DropLate()
	stream.SumWindows(seconds, "count", func(int64) int64 { return 1 })
}

func commit(job *stream.Job) {
	numbers(job, 50).Write("out", func(s *stream.Subtask) func(uint64) error {
		commits := stream.NewCommits(s, func(context.Context, int) error { return stream.Retryable(errors.New("the warehouse is closed")) })
		s.OnCheckpoint(func(c stream.Checkpoint) error { return commits.Add(c, 1) })
		return discard[uint64](s)
	})
}

func loop(job *stream.Job) {
	work(numbers(job, 50), spread, func(s *stream.Scope[string]) error {
		if s.Attempt() == 1 {
			return stream.Retryable(errors.New("the disk is full"))
		}
		return stream.Retryable(errors.New("the lock file is still there"))
	})
}

func table(job *stream.Job) {
	rates := stream.Broadcast(stream.Read(job, "rates", func(*stream.Subtask) stream.Reader[int64, int64] { return neverLoads{} })).LoadFirst()
	stream.ProcessUnkeyed(numbers(job, 50), "convert", func(s *stream.Subtask, _ func(uint64)) func(uint64) error {
		stream.NewTable(s, "rates", rates, func(int64, stream.TableWriter[int64, int64]) error { return nil })
		return discard[uint64](s)
	})
}

// hostile puts --text wherever a job can, and fails once with it.
func hostile(job *stream.Job) {
	keyed := stream.KeyBy(numbers(job, 50), func(uint64) string { return *text })
	stream.Process(keyed, "work", func(s *stream.Scope[string], _ func(uint64)) func(uint64) error {
		last, counter := stream.NewValue[string](s, "last"), s.Counter(*text)
		return func(uint64) error {
			if s.Attempt() == 1 {
				fmt.Println(*text)
				return errors.New(*text)
			}
			counter.Add(1)
			last.Set(*text)
			return nil
		}
	})
}
