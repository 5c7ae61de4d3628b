// Wordcount writes the running count of each word in some text files.
//
//	go run ./examples/wordcount
//	go run ./examples/wordcount --input books/ --output counts/
//
// With no input it counts a short text of its own, and with no output folder it prints the counts.
package main

import (
	"flag"
	"strings"

	"github.com/weirstream/weir/connector/console"
	"github.com/weirstream/weir/connector/file"
	"github.com/weirstream/weir/connector/generator"
	"github.com/weirstream/weir/stream"
)

// Count says how often a word has occurred so far.
type Count struct {
	Word  string `json:"word"`
	Count int64  `json:"count"`
}

func main() {
	input := flag.String("input", "", "a text file, folder or glob (default: a built-in text)")
	output := flag.String("output", "", "the folder for the counts (default: print them)")
	rate := flag.Float64("rate", 0, "lines of --input a second, for the whole job (default: no limit)")
	stream.Main("wordcount", func(job *stream.Job) {
		sink := console.Sink[Count]()
		if *output != "" {
			sink = file.JSONSink[Count](*output)
		}
		countWords(lines(job, *input, *rate)).Write("out", sink)
	})
}

func countWords(lines stream.Stream[string]) stream.Stream[Count] {
	words := stream.KeyBy(stream.FlatMap(lines, split), func(word string) string { return word })
	return stream.Process(words, "count", count)
}

func split(line string, emit func(string)) {
	for word := range strings.FieldsSeq(line) {
		emit(word)
	}
}

// count runs once for each subtask: it declares state, and returns the handler of each record.
func count(s *stream.Scope[string], emit func(Count)) func(string) error {
	seen := stream.NewValue[int64](s, "seen")
	return func(word string) error {
		n, _ := seen.Get()
		seen.Set(n + 1)
		emit(Count{word, n + 1})
		return nil
	}
}

func lines(job *stream.Job, input string, rate float64) stream.Stream[string] {
	if input != "" {
		return stream.Read(job, "lines", file.Lines(input, file.Rate(rate)))
	}
	text := []string{"a weir holds the stream", "and the stream runs over the weir"}
	return stream.Read(job, "sample", generator.New(uint64(len(text)), func(i uint64) string { return text[i] }))
}
