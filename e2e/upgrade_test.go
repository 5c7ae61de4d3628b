package e2e

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
)

func TestUpgradeAddsAField(t *testing.T) {
	t.Parallel()
	c, books := cluster.Start(t, cluster.Options{TaskManagers: 2}), ledger.New(t)
	before := submitLedger(t, c, books, "-p", "2")
	table := c.Must("upgrade", "ledger", ledger2(t), "--dry-run")
	wantMatch(t, table, `book/account +migrated +[1-9].*Since`, `book/tags +kept +[1-9]`)
	if job := c.Status("ledger"); job.Attempt != before.Attempt {
		t.Fatalf("a dry run took the job to attempt %d", job.Attempt)
	}
	c.Must("upgrade", "ledger", ledger2(t))
	job := awaitOutput(t, c, books, "ledger")
	killWorker(t, c, job, int(job.Workers[0].Pid))
	finish(c, books, "ledger")

	// The new field starts at zero for each account, and counts from the switch on.
	lines := slices.DeleteFunc(books.Lines(), func(line ledger.Line) bool { return line.Kind != "event" })
	slices.SortFunc(lines, func(a, b ledger.Line) int { return cmp.Compare(a.ID, b.ID) })
	since := make(map[string]int64)
	for _, line := range lines {
		if last := since[line.Account]; line.Since != last+1 && last+line.Since != 0 {
			t.Fatalf("after %d comes %+v", last, line)
		}
		since[line.Account] = line.Since
	}
	if lines[0].Since != 0 || lines[len(lines)-1].Since == 0 {
		t.Errorf("the output goes from %+v to %+v", lines[0], lines[len(lines)-1])
	}
}

func TestUpgradeThatPanicsIsRolledBack(t *testing.T) {
	t.Parallel()
	c, books := cluster.Start(t, cluster.Options{TaskManagers: 2}), ledger.New(t)
	before := submitLedger(t, c, books, "-p", "2")
	// The long interval makes the trial last until the panic, however slow the machine.
	r := c.Run(append(books.Args("upgrade", "ledger", ledger2(t), "--checkpoint-interval", "1h"), "--buggy")...)
	r.Refused(t, 1, "the new version is buggy")
	if job := awaitOutput(t, c, books, "ledger"); !slices.Equal(job.BinarySha256, before.BinarySha256) {
		t.Error("the old binary is not back")
	}
	finish(c, books, "ledger")
}

func TestInstallCreatesUpgradesOrDoesNothing(t *testing.T) {
	t.Parallel()
	c, books := cluster.Start(t, cluster.Options{TaskManagers: 1}), ledger.New(t)
	for _, step := range []struct{ binary, action string }{{ledger1(t), "INSTALLED"}, {ledger1(t), "UNCHANGED"}, {ledger2(t), "UPGRADED"}} {
		var result struct{ Action string }
		decodeJSON(t, c.Must(books.Args("upgrade", "books", step.binary, "--install", "--json", "--checkpoint-interval", "100ms")...), &result)
		if result.Action != step.action {
			t.Fatalf("got %s, want %s", result.Action, step.action)
		}
	}
	finish(c, books, "books")
}

func TestStateIsDroppedOnlyByName(t *testing.T) {
	t.Parallel()
	c, books := cluster.Start(t, cluster.Options{TaskManagers: 1}), ledger.New(t)
	submitLedger(t, c, books)
	c.Run(append(books.Args("upgrade", "ledger", ledger2(t), "--dry-run"), "--retyped")...).Refused(t, 1, "book", "account", "Balance")
	c.Run(append(books.Args("upgrade", "ledger", ledger2(t)), "--untagged")...).Refused(t, 1, "book/tags", "--drop-state")
	if job := c.Status("ledger"); job.Attempt != 1 {
		t.Fatalf("a refused upgrade took the job to attempt %d", job.Attempt)
	}

	savepoint := c.Must("stop", "ledger", "--to", "savepoints")
	old := make(map[int64]bool)
	for _, line := range books.Lines() {
		old[line.ID] = true
	}
	restore := func(jobFlag string, flags ...string) cluster.Result {
		return c.Run(append(books.Args(append([]string{"submit", ledger2(t), "--from", savepoint}, flags...)...), jobFlag)...)
	}
	restore("--retyped").Refused(t, 1, "book", "account", "Balance")
	restore("--untagged").Refused(t, 1, "book/tags", "--drop-state")
	restore("--untagged", "--drop-state", "book/tag").Refused(t, 1, "book/tag")
	books.End()
	if r := restore("--untagged", "--drop-state", "book/tags", "--wait"); r.Code != 0 {
		t.Fatal(r)
	}
	books.Compare(func(line *ledger.Line) bool {
		if !old[line.ID] {
			line.Tagged = 0
		}
		return true
	})
}

func wantMatch(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			t.Errorf("want a match of %q in:\n%s", pattern, strings.TrimSpace(text))
		}
	}
}
