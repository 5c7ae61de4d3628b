// Archive numbers the lines of each kind in the files that arrive in a folder,
// and writes them to a folder for each kind. A line's kind is its first word.
package main

import (
	"flag"
	"fmt"
	"strings"
	"time"

	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/stream"
)

func main() {
	input, output := flag.String("input", "", "the folder to watch"), flag.String("output", "", "the folder to write to")
	follow := flag.Bool("follow", false, "follow the files as they grow")
	stream.Main("archive", func(job *stream.Job) {
		mode := file.Watch(20 * time.Millisecond)
		if *follow {
			mode = file.Follow(20 * time.Millisecond)
		}
		lines := stream.Read(job, "lines", file.Lines(*input, mode, file.Rate(5000)))
		stream.Process(stream.KeyBy(lines, kind), "number", number).Write("out", file.LineSink(*output, file.ByFolder(kind)))
	})
}

func kind(line string) string {
	first, _, _ := strings.Cut(line, " ")
	return first
}

func number(s *stream.Scope[string], emit func(string)) func(string) error {
	seen := stream.NewValue[int](s, "seen")
	return func(line string) error {
		n, _ := seen.Get()
		seen.Set(n + 1)
		emit(fmt.Sprint(line, " #", n+1))
		return nil
	}
}
