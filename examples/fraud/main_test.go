package main

import (
	"testing"
	"time"

	"github.com/weirstream/weir/stream/streamtest"
)

func second(n int) time.Time { return time.Date(2026, time.March, 2, 9, 0, n, 0, time.UTC) }

func TestAProbeAndThenAChargeRaiseAnAlertInWhateverOrderTheyArrive(t *testing.T) {
	streamtest.RunWithCrashes(t, build, func(job *streamtest.Job) {
		payments, alerts := streamtest.Input[Payment](job, "payments"), streamtest.Output[Alert](job, "alerts")

		payments.Send(
			Payment{"charge", "stolen", 900_00, second(8)},
			Payment{"probe", "stolen", 50, second(3)},
			Payment{"holiday", "honest", 900_00, second(9)},
		)
		alerts.Expect()

		job.AdvanceWatermark(second(9))
		alerts.Expect(Alert{"stolen", "probe", "charge"})
		job.ExpectNoState()
	})
}

func TestAProbeIsForgottenAfterAMinute(t *testing.T) {
	streamtest.RunWithCrashes(t, build, func(job *streamtest.Job) {
		payments, alerts := streamtest.Input[Payment](job, "payments"), streamtest.Output[Alert](job, "alerts")

		payments.Send(Payment{"gum", "honest", 50, second(0)}, Payment{"holiday", "honest", 900_00, second(60)})
		job.AdvanceWatermark(second(60))
		alerts.Expect()
		job.ExpectNoState()
	})
}
