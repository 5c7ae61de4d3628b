package main

import (
	"testing"
	"time"

	"github.com/weirstream/weir/stream/streamtest"
)

func at(hour, minute int) time.Time {
	return time.Date(2026, time.March, 2, hour, minute, 0, 0, time.UTC)
}

func TestAnOrderCountsOnce(t *testing.T) {
	streamtest.RunWithCrashes(t, build, func(job *streamtest.Job) {
		orders := streamtest.Input[Order](job, "orders")
		takings, late := streamtest.Output[Takings](job, "takings"), streamtest.Output[Order](job, "late")

		first := Order{"o1", "north", 1200, at(9, 5)}
		orders.Send(first, first, Order{"o2", "north", 300, at(9, 40)})
		takings.Expect()

		job.AdvanceWatermark(at(10, 0))
		takings.Expect(Takings{Key: "north", Start: at(9, 0), End: at(10, 0), Value: 1500})

		delayed := Order{"o3", "north", 700, at(9, 59)}
		orders.Send(delayed)
		late.Expect(delayed)

		job.AdvanceWatermark(at(10, 0).Add(24 * time.Hour))
		job.ExpectNoState()
	})
}
