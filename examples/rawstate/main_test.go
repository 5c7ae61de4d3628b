package main

import (
	"testing"

	"github.com/weirstream/weir/stream/streamtest"
)

func TestNoSeatIsSoldTwice(t *testing.T) {
	streamtest.RunWithCrashes(t, build, func(job *streamtest.Job) {
		requests, answers := streamtest.Input[Request](job, "requests"), streamtest.Output[Answer](job, "answers")
		front, back, elsewhere := Request{"matinee", 0}, Request{"matinee", 812}, Request{"evening", 812}

		requests.Send(front, back, elsewhere)
		answers.Expect(Answer{front, true}, Answer{back, true}, Answer{elsewhere, true})

		requests.Send(back, front)
		answers.Expect(Answer{back, false}, Answer{front, false})
	})
}
