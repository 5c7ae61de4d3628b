// Poison sums amounts by key. On a poison record it changes all its state and emits, and then it panics.
package main

import (
	"flag"
	"fmt"
	"path/filepath"
	"time"

	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/stream"
)

type entry struct {
	Key    string `json:"key"`
	Amount int    `json:"amount"`
	Poison bool   `json:"poison"`
}

var (
	dir   = flag.String("dir", "", "the folder that has in, and gets out and failed")
	watch = flag.Bool("watch", false, "wait for more files")
)

func main() {
	stream.Main("poison", func(job *stream.Job) {
		options := []file.Option{file.InOrder()}
		if *watch {
			options = append(options, file.Watch(100*time.Millisecond))
		}
		failed := stream.NewSide[stream.Failed[entry]](job)
		entries := stream.Read(job, "in", file.JSON[entry](filepath.Join(*dir, "in"), options...))
		stream.Process(stream.KeyBy(entries, func(e entry) string { return e.Key }), "sum", sum, stream.FailuresTo(failed)).
			Write("out", file.JSONSink[string](filepath.Join(*dir, "out")))
		stream.Map(failed.Stream(), func(f stream.Failed[entry]) entry { return f.Record }).
			Write("failed", file.JSONSink[entry](filepath.Join(*dir, "failed")))
	})
}

// sum emits each key's total so far, and all its state when the job ends.
func sum(s *stream.Scope[string], emit func(string)) func(entry) error {
	total, counts := stream.NewValue[int](s, "total"), stream.NewMap[bool, int](s, "counts")
	end := stream.NewWallTimer(s, "end", func(time.Time) error {
		sofar, _ := total.Get()
		good, _ := counts.Get(false)
		bad, _ := counts.Get(true)
		emit(fmt.Sprint(s.Key(), " ends with ", sofar, good, bad))
		return nil
	})
	return func(e entry) error {
		sofar, _ := total.Get()
		count, _ := counts.Get(e.Poison)
		total.Set(sofar + e.Amount)
		counts.Set(e.Poison, count+1)
		end.Set(s.Now().Add(24 * time.Hour))
		emit(fmt.Sprint(e.Key, " has ", sofar+e.Amount))
		if e.Poison {
			panic("poison")
		}
		return nil
	}
}
