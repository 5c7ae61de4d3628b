package branches

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
)

// Binary returns the job's executable.
func Binary(t cluster.T) string { return cluster.Binary(t, "e2e/jobs/branches") }

// SlowDown has the job hardly move, so that barriers are late and overtake records.
func SlowDown(t cluster.T, books *ledger.Control) (speedUp func()) {
	path := filepath.Join(books.Dir, slowFile)
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatalf("%v", err)
	}
	return func() { _ = os.Remove(path) }
}

// InFlight counts the records that a job's newest checkpoint overtook. It is zero if that has been collected since.
func InFlight(root storage.Storage, job *weirpb.JobStatus) (records int) {
	if len(job.Retained) == 0 {
		return 0
	}
	newest := job.Retained[len(job.Retained)-1]
	snapshot, err := checkpoint.ReadSnapshot(context.Background(), storage.Sub(root, job.Folder), newest.Manifest)
	if err != nil {
		return 0
	}
	for _, part := range snapshot.Parts {
		for _, operator := range part.Operators {
			for _, saved := range operator.InFlight {
				records += len(saved.Records)
			}
		}
	}
	return records
}

// Check compares the output of a job that has finished with what a plain loop gives.
func Check(t cluster.T, books *ledger.Control) (lines int) {
	t.Helper()
	end := books.Events()
	surplus := make(map[ledger.Line]int)
	for _, line := range expected(end) {
		surplus[line]--
	}
	var booked int64
	for _, text := range cluster.Committed(t, books.Output()) {
		var line ledger.Line
		if err := json.Unmarshal([]byte(text), &line); err != nil {
			t.Fatalf("output %q: %v", text, err)
		}
		lines++
		if line.Kind == "booked" {
			booked += line.Count
		} else {
			surplus[line]++
		}
	}
	if booked != end {
		t.Errorf("the operator state counted %d events of %d", booked, end)
	}
	var wrong int
	for line, n := range surplus {
		if n == 0 {
			continue
		}
		wrong++
		if wrong <= 10 {
			t.Errorf("the output has %+d of %+v", n, line)
		}
	}
	if wrong > 0 {
		t.Fatalf("%d lines are missing, repeated or wrong", wrong)
	}
	return lines
}

func expected(end int64) (lines []ledger.Line) {
	accounts, periods := make(map[string]ledger.Line), make(map[[2]int64]ledger.Line)
	for id := range end {
		e := ledger.EventOf(id)
		last := accounts[e.Account]
		line := ledger.Line{Kind: "event", ID: id, Account: e.Account, Count: last.Count + 1, Balance: last.Balance + e.Amount}
		accounts[e.Account], lines = line, append(lines, line)

		key := [2]int64{id - id%period + period, id % branches}
		sum := periods[key]
		periods[key] = ledger.Line{Kind: "period", ID: key[0], Tagged: key[1], Count: sum.Count + 1, Balance: sum.Balance + line.Balance}
	}
	for _, line := range periods {
		lines = append(lines, line)
	}
	return lines
}
