package main

import (
	"strconv"
	"strings"

	"github.com/weirstream/weir/connector/generator"
	"github.com/weirstream/weir/stream"
)

// words counts the words in lines of ten. A few words are common, and most are rare.
func words(job *stream.Job, n size) stream.Stream[uint64] {
	lines := stream.Read(job, "lines", generator.New(n.records, func(i uint64) string { return line(i, n.keys) }))
	split := stream.FlatMap(lines, func(line string, emit func(string)) {
		for word := range strings.SplitSeq(line, " ") {
			emit(word)
		}
	})
	return stream.Process(stream.KeyBy(split, func(word string) string { return word }), "count", countWords)
}

func line(i, keys uint64) string {
	text := make([]byte, 0, 128)
	for w := range uint64(10) {
		r := mix(10*i + w)
		text = strconv.AppendUint(append(text, " w"...), (r>>8)%min(keys, 2<<((r&0xFF)%20)), 10)
	}
	return string(text[1:])
}

func countWords(s *stream.Scope[string], emit func(uint64)) func(string) error {
	seen := stream.NewValue[uint64](s, "count")
	return func(word string) error {
		n, _ := seen.Get()
		seen.Set(n + 1)
		var hash uint64
		for i := range len(word) {
			hash = 31*hash + uint64(word[i])
		}
		emit(digest(hash, n+1))
		return nil
	}
}
