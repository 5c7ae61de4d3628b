package wallclock

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAClockFollowsOnlyJumpsThatLast(t *testing.T) {
	const day = 24 * time.Hour
	synctest.Test(t, func(t *testing.T) {
		var hostError time.Duration
		Host = func() time.Time { return time.Now().Add(hostError) }
		defer func() { Host = time.Now }()
		clock := New(func(jump time.Duration) bool { return jump.Abs() < day })

		for _, step := range []struct {
			what                   string
			hostError, lasts, want time.Duration
		}{
			{"a small correction", time.Second, 0, time.Second},
			{"a day ahead for a second", day, time.Second, 0},
			{"right again", 0, time.Hour, 0},
			{"an hour behind for 20 s", -time.Hour, 20 * time.Second, 0},
			{"right for a moment", 0, 0, 0},
			{"an hour behind for another 20 s", -time.Hour, 20 * time.Second, 0},
			{"a jump that lasts, and is refused", day, time.Hour, 0},
			{"right once more", 0, 0, 0},
			{"a jump that lasts", time.Hour, patience, time.Hour},
			{"back for a second", 0, time.Second, time.Hour},
		} {
			hostError = step.hostError
			clock.Now()
			time.Sleep(step.lasts)
			if got := time.Until(clock.Now()); got != step.want {
				t.Errorf("%s: the clock is off by %v, want %v", step.what, got, step.want)
			}
		}
	})
}
