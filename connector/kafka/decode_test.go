package kafka_test

import (
	"testing"

	"github.com/weirstream/weir/connector/console"
	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/stream/streamtest"
)

func TestSendRawRunsTheSourcesFormat(t *testing.T) {
	type payment struct{ Cents int }
	streamtest.Run(t, func(job *stream.Job) {
		rejects := stream.NewSide[stream.Reject](job)
		stream.Read(job, "in", kafka.Source(kafka.Input{}, kafka.JSON[payment]()), stream.RejectsTo(rejects)).Write("out", console.Sink[payment]())
		rejects.Stream().Write("rejects", console.Sink[stream.Reject]())
	}, func(job *streamtest.Job) {
		in, out, rejects := streamtest.Input[payment](job, "in"), streamtest.Output[payment](job, "out"), streamtest.Output[stream.Reject](job, "rejects")
		in.SendRaw(`{"Cents":5}`)
		in.SendRaw(`{"Cents":"five"}`)
		out.Expect(payment{5})
		if got := rejects.Take(); len(got) != 1 || string(got[0].Data) != `{"Cents":"five"}` {
			t.Errorf("the rejects are %+v", got)
		}
	})
}
