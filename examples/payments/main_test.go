package main

import (
	"testing"
	"time"

	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/stream/streamtest"
)

func TestEachPaymentCountsOnce(t *testing.T) {
	nine := time.Date(2026, 3, 1, 9, 0, 0, 0, time.UTC)
	pay := func(id, account string, cents int64, after time.Duration) Payment {
		return Payment{id, account, cents, nine.Add(after)}
	}
	streamtest.RunWithCrashes(t, new(settings).build, func(job *streamtest.Job) {
		payments := streamtest.Input[Payment](job, "payments")
		totals, late := streamtest.Output[Total](job, "totals"), streamtest.Output[Payment](job, "late")
		streamtest.Output[stream.Reject](job, "unreadable")

		first := pay("1", "ada", 100, 0)
		payments.Send(first, pay("2", "bob", 7, time.Minute), first, pay("3", "ada", 20, 59*time.Minute))
		totals.Expect()
		job.AdvanceWatermark(nine.Add(time.Hour))
		totals.Expect(Total{"ada", nine, Sum{2, 120}}, Total{"bob", nine, Sum{1, 7}})

		// To the hour's last moment, a straggler counts and a repeat does not.
		job.AdvanceWatermark(nine.Add(time.Hour + lateness - time.Microsecond))
		payments.Send(first, pay("4", "ada", 3, 0))
		totals.Expect(Total{"ada", nine, Sum{3, 123}})

		job.AdvanceWatermark(nine.Add(time.Hour + lateness))
		payments.Send(first, pay("5", "ada", 1, 0))
		totals.Expect()
		late.Expect(first, pay("5", "ada", 1, 0))
	})
}
