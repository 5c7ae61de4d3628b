package main

import (
	"testing"

	"github.com/weirstream/weir/stream/streamtest"
)

func TestEachAccountHasItsOwnBalance(t *testing.T) {
	streamtest.RunWithCrashes(t, build, func(job *streamtest.Job) {
		payments, out := streamtest.Input[Payment](job, "payments"), streamtest.Output[Balance](job, "out")

		payments.Send(Payment{"north", 500}, Payment{"south", 70})
		out.Expect(Balance{"north", 500}, Balance{"south", 70})

		payments.Send(Payment{"north", -200})
		out.Expect(Balance{"north", 300})
	})
}
