package main

import (
	"testing"
	"time"

	"github.com/weirstream/weir/stream/streamtest"
)

func at(minute, second int) time.Time {
	return time.Date(2026, time.March, 2, 9, minute, second, 0, time.UTC)
}

func TestClicksBecomeVisits(t *testing.T) {
	streamtest.RunWithCrashes(t, build, func(job *streamtest.Job) {
		clicks := streamtest.Input[Click](job, "clicks")
		visits, late := streamtest.Output[Visit](job, "visits"), streamtest.Output[Click](job, "late")

		// The third click is delayed, and joins what seemed to be two visits.
		clicks.Send(Click{"u1", "/", at(0, 0)}, Click{"u1", "/cart", at(30, 20)}, Click{"u1", "/shoes", at(29, 50)})
		visits.Expect()

		clicks.Send(Click{"u2", "/help", at(90, 0)})
		visits.Expect(Visit{User: "u1", Start: at(0, 0), Seconds: 1820, Clicks: 3, Landing: "/", Exit: "/cart"})

		clicks.Send(Click{"u1", "/pay", at(31, 0)})
		late.Expect(Click{"u1", "/pay", at(31, 0)})

		job.End()
		visits.Expect(Visit{User: "u2", Start: at(90, 0), Clicks: 1, Landing: "/help", Exit: "/help"})
		job.ExpectNoState()
	})
}
