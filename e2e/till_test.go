package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
)

// A till is the job in jobs/till, on a cluster of its own.
type till struct {
	*cluster.Cluster
	t      *testing.T
	books  *ledger.Control
	binary string
}

func newTill(t *testing.T) *till {
	t.Helper()
	return &till{cluster.Start(t, cluster.Options{TaskManagers: 1, Slots: 2}), t, ledger.New(t), cluster.Binary(t, "e2e/jobs/till")}
}

// startTill submits the job with these arguments, and waits for its first output.
func startTill(t *testing.T, jobArgs ...string) *till {
	t.Helper()
	j := newTill(t)
	j.submit(jobArgs...)
	j.awaitOutput()
	return j
}

func (j *till) submit(jobArgs ...string) {
	j.t.Helper()
	j.Must(append(j.books.Args("submit", j.binary, "--checkpoint-interval", "100ms"), jobArgs...)...)
}

func (j *till) awaitOutput() {
	j.t.Helper()
	before := len(j.books.Lines())
	j.Await("till", "more output", func(*weirpb.JobStatus) bool { return len(j.books.Lines()) > before })
}

// arm has the job hang when it next comes to where its --block-in says.
func (j *till) arm() { writeFile(j.t, filepath.Join(j.books.Dir, "block"), "") }

// block returns once the job hangs where its --block-in says.
func (j *till) block() {
	j.t.Helper()
	j.arm()
	j.Await("till", "the job to block", func(*weirpb.JobStatus) bool { return os.Remove(filepath.Join(j.books.Dir, "blocked")) == nil })
}

// blockCalls returns once the job's calls hang, with a backlog of records that a checkpoint has overtaken.
func (j *till) blockCalls() {
	j.t.Helper()
	j.block()
	j.Await("till", "an unaligned checkpoint", func(*weirpb.JobStatus) bool {
		folder, manifest, err := j.Client.LastCheckpoint(j.t.Context(), "till")
		if err != nil {
			return false
		}
		snap, err := checkpoint.ReadSnapshot(j.t.Context(), folder, manifest)
		return err == nil && slices.ContainsFunc(snap.Parts, func(p *weirpb.Part) bool { return len(p.Operators[0].InFlight) > 0 })
	})
}

// unblock lets the workers that start from now on run freely.
func (j *till) unblock() { check(j.t, os.Remove(filepath.Join(j.books.Dir, "block"))) }

// upgrade runs `weir upgrade` with flags of its own, and then with arguments for the job.
func (j *till) upgrade(flags []string, jobArgs ...string) cluster.Result {
	j.t.Helper()
	return j.Run(append(j.books.Args(append([]string{"upgrade", "till", j.binary}, flags...)...), jobArgs...)...)
}

func (j *till) succeeded(r cluster.Result, stderr ...string) {
	j.t.Helper()
	if r.Code != 0 {
		j.t.Fatal(r)
	}
	wantMatch(j.t, r.Stderr, stderr...)
}

// finish ends the input, and compares every balance with a plain sum.
func (j *till) finish() {
	j.t.Helper()
	j.books.End()
	j.AwaitFinished("till")
	got := make(map[int64]int64)
	lines := j.books.Lines()
	for _, line := range lines {
		got[line.ID] = line.Balance
	}
	if want := j.books.Events(); int64(len(lines)) != want || int64(len(got)) != want {
		j.t.Fatalf("%d lines have %d ids, for %d events", len(lines), len(got), want)
	}
	balances := make(map[string]int64)
	for id := range j.books.Events() {
		e := ledger.EventOf(id)
		balances[e.Account] += e.Amount
		if got[id] != balances[e.Account] {
			j.t.Fatalf("after event %d the balance is %d, want %d", id, got[id], balances[e.Account])
		}
	}
}
