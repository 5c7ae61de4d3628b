package main

import (
	"testing"

	"github.com/weirstream/weir/connector/console"
	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/stream/streamtest"
)

func TestEachOccurrenceGetsItsCount(t *testing.T) {
	build := func(job *stream.Job) { countWords(lines(job, "input.txt", 0)).Write("out", console.Sink[Count]()) }
	streamtest.RunWithCrashes(t, build, func(job *streamtest.Job) {
		in, out := streamtest.Input[string](job, "lines"), streamtest.Output[Count](job, "out")
		in.Send("to be\tor  not", "")
		out.Expect(Count{"to", 1}, Count{"be", 1}, Count{"or", 1}, Count{"not", 1})
		in.Send(" to Be to")
		out.Expect(Count{"to", 2}, Count{"Be", 1}, Count{"to", 3})
	})
}
