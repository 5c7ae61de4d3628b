package why

import (
	"fmt"
	"strings"
	"testing"
)

func TestACallThatKeepsFailing(t *testing.T) {
	const calls = running + `
		trouble_details {kind: ASYNC_CALL taskmanager: "tm" operator: "rate" action: "call" error: "the record 7: busy" age {seconds: 90}}
		trouble_details {kind: ASYNC_CALL taskmanager: "tm" operator: "rate" action: "call" error: "the record 8: busy" age {seconds: 2}}`
	for _, words := range []string{"A call has been failing for 1m30s", `operator "rate": call: the record 7: busy`, "stream.GiveUpAfter"} {
		check(t, calls, words, Retrying)
	}
}

func TestRemediesAndActionsFitTheJob(t *testing.T) {
	const (
		ended    = `name: "j" now {seconds: 1000} ended {seconds: 999} retained {} `
		unlucky  = `failures {attempt: 1 time {seconds: 998} failure {message: "unlucky" skip: "Map#2@0a"}} `
		fresh    = `failures_since_checkpoint: 1 `
		upgraded = `rollback_points {change: "upgrade"} `
		skip     = "weir resume j --skip 'Map#2@0a'"
	)
	stuck := running + `retained {} in_flight {triggered {seconds: 980} missing {task: 1}}` + report(1, 0, ``, busy)
	for _, c := range []struct{ name, status, commands, actions string }{
		{"healthy", running + `retained {}`, "", "[savepoint rescale upgrade rollback stop cancel]"},
		{"waiting for slots", `name: "j" state: PENDING waiting_for: "room" shortage: NO_SLOTS`, "", "[rescale upgrade cancel]"},
		{"stopped", ended + `state: STOPPED`, "weir resume j", "[resume rescale upgrade rollback]"},
		{"stopped long after a bad record", ended + unlucky + `state: STOPPED`, "weir resume j", "[resume rescale upgrade rollback]"},
		{"drained", ended + `state: STOPPED ran_to_end: true`, "", "[]"},
		{"finished", ended + `state: FINISHED ran_to_end: true`, "", "[]"},
		{"failed on a record", ended + unlucky + fresh + `state: FAILED`, skip + "; weir upgrade j JOB; weir resume j", "[skip resume rescale upgrade rollback cancel]"},
		{"canceled on a record", ended + unlucky + fresh + `state: CANCELED`, skip + "; weir upgrade j JOB; weir resume j", "[skip resume rescale upgrade rollback]"},
		{"failed after an upgrade", ended + failedAt(998) + fresh + upgraded + `state: FAILED`, "weir upgrade j JOB; weir rollback j; weir resume j", "[resume rescale upgrade rollback cancel]"},
		{"failed, with an upgrade on its way", ended + failedAt(998) + `state: FAILED operation: "upgrade"`, "", "[cancel]"},
		{"stuck", stuck, "weir upgrade j JOB; weir cancel j", "[savepoint rescale upgrade rollback stop cancel]"},
		{"stuck while it stops", stuck + `operation: "stop"`, "weir cancel j", "[cancel]"},
	} {
		job := parse(t, c.status)
		var commands []string
		for _, r := range Explain(job).Remedies {
			commands = append(commands, r.Command)
		}
		if got := strings.Join(commands, "; "); got != c.commands || fmt.Sprint(Actions(job)) != c.actions {
			t.Errorf("%s: it is told %q, and offered %v", c.name, got, Actions(job))
		}
	}
}

func TestTheConcernIsWhatHasAJobStuck(t *testing.T) {
	const waits = running + `degraded: true in_flight {triggered {seconds: %d} missing {task: 1}} %s`
	for _, c := range []struct {
		status string
		cause  Cause
		stuck  bool
	}{
		{running, "", false},
		{fmt.Sprintf(waits, 995, report(1, 0, ``, busy)), Slots, false},
		{fmt.Sprintf(waits, 980, report(1, 0, ``, busy)), Barrier, true},
		{fmt.Sprintf(waits, 980, report(1, 0, ``, idle)), Slots, false}, // An upload may take long.
		{fmt.Sprintf(waits, 100, report(1, 0, ``, idle)), Barrier, true},
		{running + `uncommitted_since {seconds: 980}`, Commit, true},
		{running + failedAt(999) + `failures_since_checkpoint: 1`, RestartLoop, false},
		{running + failedAt(997, 998, 999) + `failures_since_checkpoint: 3`, RestartLoop, true},
	} {
		if got := Explain(parse(t, c.status)).Concern(); Cause(got.GetCause()) != c.cause || got.GetStuck() != c.stuck {
			t.Errorf("got %v for %s", got, c.status)
		}
	}
}
