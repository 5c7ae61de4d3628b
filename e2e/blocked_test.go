package e2e

import "testing"

// A wait that is meant to run out gets the least patience. One that is followed by a trial that must pass gets more.
var (
	impatient = []string{"--patience", "1s"}
	patient   = []string{"--patience", "4s"}
)

func TestUpgradeOfABlockedJobSwitchesFromTheLastCheckpoint(t *testing.T) {
	t.Parallel()
	for place, awaited := range map[string]string{"handler": `get through "book"`, "call": `get through "book"`, "commit": "output to be committed"} {
		t.Run(place, func(t *testing.T) {
			t.Parallel()
			j := startTill(t, "--block-in", place)
			if place == "call" {
				j.blockCalls()
			} else {
				j.block()
			}
			j.succeeded(j.upgrade(patient),
				"the upgrade waits for .*"+awaited+".*it switches from the last checkpoint", "attempt 1 ended: the upgrade waited 4s", "till is upgraded")
			j.finish()
		})
	}
}

func TestABlockedTrialRollsBack(t *testing.T) {
	t.Parallel()
	j := startTill(t)
	j.arm()
	// The interval gives the handler time to get a record before the trial's checkpoint.
	flags := append([]string{"--checkpoint-interval", "2s"}, impatient...)
	for _, jobArgs := range [][]string{{"--block-in", "handler"}, {"--block-in", "open"}, {"--block-in", "migration", "--rename-state"}} {
		j.upgrade(flags, jobArgs...).Refused(t, 1, "the old one is back", "the trial waited 1s")
		j.awaitOutput()
	}
	j.finish()
}

func TestATrialWhoseCallsHangRollsBack(t *testing.T) {
	t.Parallel()
	j := newTill(t)
	// With so few records there is no backlog, so a periodic checkpoint could pass and hold the calls.
	j.books.Burst, j.books.Rate = 0, 0
	j.arm()
	j.submit()
	j.upgrade(append([]string{"--checkpoint-interval", "2s"}, impatient...), "--block-in", "call", "--burst", "3").Refused(t, 1, "the old one is back", "the trial waited 1s")
	j.finish()
}

func TestCheckpointsGoOnAfterABlockedStopOrSavepoint(t *testing.T) {
	t.Parallel()
	j := startTill(t, "--block-in", "call")
	for _, command := range []string{"savepoint", "stop"} {
		j.blockCalls()
		j.Run(append([]string{command, "till"}, impatient...)...).Refused(t, 1, "the "+command+" waited 1s", `"book"`, "--patience")
		j.AwaitCheckpoints("till", 1)
	}
	j.unblock()
	j.succeeded(j.Run(append([]string{"rescale", "till", "2"}, patient...)...), "the rescale waits for", "RUNNING at parallelism 2")
	j.finish()
}

func TestABlockedRescaleThatCannotRestoreIsUndone(t *testing.T) {
	t.Parallel()
	j := newTill(t)
	// With so few records there is no backlog, so periodic checkpoints pass and hold the calls.
	j.books.Burst, j.books.Rate = 3, 0
	j.arm()
	j.submit("--block-in", "call", "--union")
	j.block()
	j.AwaitCheckpoints("till", 2)
	j.unblock()
	j.Run(append([]string{"rescale", "till", "2"}, patient...)...).Refused(t, 1, "stays at parallelism 1")
	j.finish()
}
