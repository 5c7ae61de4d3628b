package e2e

import (
	"os"
	"path/filepath"
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
)

func TestATimedJobCannotGoOnFromADrain(t *testing.T) {
	t.Parallel()
	c, feed, job := cluster.Start(t, cluster.Options{TaskManagers: 1}), ledger.New(t), cluster.Binary(t, "e2e/jobs/lastword")
	c.Must(feed.Args("submit", job)...)
	savepoint := c.Must("stop", "lastword", "--drain")
	for _, from := range []string{savepoint, c.Status("lastword").FolderUrl} {
		c.Run(feed.Args("submit", job, "--from", from)...).Refused(t, 1, "every new record would be late")
	}
}

func TestAnotherRunDoesNotRepeatWhatOnEndWrote(t *testing.T) {
	t.Parallel()
	c, books := cluster.Start(t, cluster.Options{TaskManagers: 1, Slots: 2}), ledger.New(t)
	books.EndAt(100)
	c.Must(books.Args("submit", ledger1(t), "-p", "2", "--wait")...)
	written := len(books.Lines())
	c.Run(books.Args("submit", ledger1(t), "--from", c.Status("ledger").FolderUrl, "--wait")...).Refused(t, 1, "OnEnd", "written twice")
	if lines := len(books.Lines()); lines != written || c.Status("ledger").State != weirpb.JobState_FINISHED {
		t.Errorf("the output has grown from %d lines to %d, and the job is %v", written, lines, c.Status("ledger").State)
	}
}

func TestAnotherRunFinishesTheLastCommitsAndNoMore(t *testing.T) {
	t.Parallel()
	c, feed, job := cluster.Start(t, cluster.Options{TaskManagers: 1, Slots: 2}), ledger.New(t), cluster.Binary(t, "e2e/jobs/lastword")
	feed.EndAt(100)
	c.Must(append(feed.Args("submit", job, "-p", "2"), "--stuck")...)
	cluster.Eventually(t, "the last commit to hang", func() bool {
		_, err := os.Stat(filepath.Join(feed.Dir, "stuck"))
		return err == nil
	})
	c.Must("cancel", "lastword")
	if lines := cluster.Committed(t, feed.Output()); len(lines) > 0 {
		t.Fatalf("%q are committed already", lines)
	}

	c.Must(feed.Args("submit", job, "--name", "heir", "--from", c.Status("lastword").FolderUrl, "--wait")...)
	if lines := cluster.Committed(t, feed.Output()); len(lines) != 2 || c.Status("heir").State != weirpb.JobState_FINISHED {
		t.Errorf("the output is %q, and the job %v", lines, c.Status("heir"))
	}
	c.Run("savepoint", "heir").Refused(t, 1, "no state")
	c.Run("resume", "heir").Refused(t, 1, "FINISHED")
	c.Must("delete", "lastword")
	c.Must("delete", "heir")
}
