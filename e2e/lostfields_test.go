package e2e

import (
	"regexp"
	"strings"
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
)

var dryRun = []string{"--dry-run"}

// printedDrop returns the flag that a refusal says to pass.
func printedDrop(t *testing.T, r cluster.Result) []string {
	t.Helper()
	flag := regexp.MustCompile(`--drop-field \S+`).FindString(r.Stderr)
	if r.Code != 1 || flag == "" {
		t.Fatalf("want a refusal with --drop-field, got %s", r)
	}
	return strings.Fields(flag)
}

func TestAStoredFieldIsLostOnlyByName(t *testing.T) {
	t.Parallel()
	j := startTill(t)
	preview := j.upgrade(dryRun, "--rename-state")
	preview.Refused(t, 1, "Cents", `was=Cents`)
	wantMatch(t, preview.Stdout, `book/balance +refused`)
	drop := printedDrop(t, j.upgrade(nil, "--rename-state"))
	j.upgrade(drop).Refused(t, 1, "matches nothing")
	if job := j.Status("till"); job.Attempt != 1 {
		t.Fatalf("refused upgrades took the job to attempt %d", job.Attempt)
	}

	// A job that stops leaves no record or commit to the new version, so their types may change freely.
	j.succeeded(j.upgrade(nil, "--rename-record"))
	j.succeeded(j.upgrade(nil, "--rename-commit"))
	savepoint := j.Must("savepoint", "till")
	j.finish()

	j.books.Retire()
	restore := []string{"submit", j.binary, "--from", savepoint}
	refusal := j.Run(append(j.books.Args(restore...), "--rename-state")...)
	j.Must(append(j.books.Args(append(restore, printedDrop(t, refusal)...)...), "--rename-state")...)
	j.succeeded(j.upgrade(printedDrop(t, j.upgrade(nil))))
}

func TestRecordsInFlightLoseNoField(t *testing.T) {
	t.Parallel()
	j := startTill(t, "--block-in", "call")
	j.blockCalls()
	preview := j.upgrade(dryRun, "--rename-record")
	wantMatch(t, preview.Stdout, `book/@input1 +finished first .*--drop-field book/@input1/Cents`)
	// The old version cannot finish them after all.
	j.upgrade([]string{"--patience", "1s"}, "--rename-record").Refused(t, 1, "records in flight", "--drop-field book/@input1/Cents")

	j.Must("cancel", "till")
	preview = j.upgrade(dryRun, "--rename-record")
	wantMatch(t, preview.Stdout, `book/@input1 +refused`)
	j.succeeded(j.upgrade(append(printedDrop(t, preview), "--dry-run"), "--rename-record"))
	j.Run(append(j.books.Args("submit", j.binary, "--from", j.Status("till").FolderUrl), "--rename-record")...).Refused(t, 1, "book/@input1/Cents")

	j.succeeded(j.upgrade(nil))
	j.finish()
}

func TestPendingCommitsLoseAFieldOnlyByName(t *testing.T) {
	t.Parallel()
	j := startTill(t, "--block-in", "commit")
	j.block()
	j.Must("cancel", "till")
	wantMatch(t, j.upgrade(dryRun, "--rename-commit").Stdout, `book/@commits +refused`)
	drop := printedDrop(t, j.upgrade(nil, "--rename-commit"))
	if job := j.Status("till"); job.State != weirpb.JobState_CANCELED {
		t.Fatalf("after a refusal the job is %v", job.State)
	}
	j.succeeded(j.upgrade(drop, "--rename-commit"))
	j.finish()
}
