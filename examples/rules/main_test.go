package main

import (
	"testing"

	"github.com/weirstream/weir/stream/streamtest"
)

func TestOrdersAreCheckedAgainstTheRulesOfTheMoment(t *testing.T) {
	streamtest.RunWithCrashes(t, build, func(job *streamtest.Job) {
		rules, orders := streamtest.Input[Rule](job, "rules"), streamtest.Input[Order](job, "orders")
		breaches := streamtest.Output[Breach](job, "breaches")

		rules.Send(Rule{Name: "customs", Country: "CH", MaxCents: 300_00})
		orders.Send(Order{"o1", "CH", 450_00}, Order{"o2", "CH", 300_00}, Order{"o3", "DE", 450_00})
		breaches.Expect(Breach{"o1", "customs"})

		rules.Send(Rule{Name: "customs", Repealed: true})
		orders.Send(Order{"o4", "CH", 450_00})
		breaches.Expect()
	})
}
