package main

import (
	"strings"

	"github.com/weirstream/weir/connector/generator"
	"github.com/weirstream/weir/stream"
)

type message struct {
	Key  uint64
	Text string
}

// latest is count on records that carry a text, of which each key keeps the last.
func latest(job *stream.Job, n size) stream.Stream[uint64] {
	const variants = 256
	var letters strings.Builder
	for i := range n.payload + variants {
		letters.WriteByte('a' + byte(mix(uint64(i))%26))
	}
	text := letters.String()
	messages := stream.Read(job, "messages", generator.New(n.records, func(i uint64) message {
		return message{Key: (mix(i) >> 1) % n.keys, Text: text[i%variants:][:n.payload]}
	}))
	keyed := stream.KeyBy(messages, func(m message) uint64 { return m.Key })
	return stream.Process(keyed, "latest", func(s *stream.Scope[uint64], emit func(uint64)) func(message) error {
		handle, last := countEvents(s, emit), stream.NewValue[string](s, "text")
		return func(m message) error {
			last.Set(m.Text)
			return handle(event{Key: m.Key})
		}
	})
}
