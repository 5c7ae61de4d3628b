package main

import (
	"encoding/json"
	"os"
	"strconv"
	"strings"
	"sync"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
)

const jobPackage = "e2e/jobs/branches"

// A job is named after its backend.
type job struct {
	t     cluster.T
	name  string
	books *ledger.Control
	// busy is held by the operation under way, and guards the rest.
	busy        sync.Mutex
	parallelism int
	savepoints  []string
	// committed has the size of every output file that has ever been seen.
	committed map[string]int64
	// These are of the runs that have ended.
	attempts, checkpoints uint64
}

func newJob(s *site, backend string) *job {
	j := &job{t: s.t, name: backend, books: ledger.New(s.t), parallelism: 3, committed: make(map[string]int64)}
	s.Must(j.submission(strconv.Itoa(j.parallelism))...)
	return j
}

func (j *job) submission(parallelism string, flags ...string) []string {
	return j.books.Args(append([]string{
		"submit", cluster.Binary(j.t, jobPackage), "--name", j.name, "--backend", j.name, "-p", parallelism, "--checkpoint-interval", "300ms",
	}, flags...)...)
}

// noteOutput reports whether there is new output, and checks that none has been changed or taken back.
func (j *job) noteOutput() (grown bool) {
	entries, _ := os.ReadDir(j.books.Output())
	before, kept := len(j.committed), 0
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		info, err := entry.Info()
		if err != nil {
			j.t.Fatalf("%v", err)
		}
		if size, seen := j.committed[entry.Name()]; seen && size == info.Size() {
			kept++
		}
		j.committed[entry.Name()] = info.Size()
	}
	if kept != before {
		j.t.Fatalf("%d committed files of %s have changed or gone", before-kept, j.name)
	}
	return len(j.committed) > before
}

// noteFailures checks that no attempt has failed for a reason other than a fault.
func (j *job) noteFailures(status *weirpb.JobStatus) {
	for _, incident := range status.Failures {
		f := incident.Failure
		if f.Kind != weirpb.Failure_PEER && f.Kind != weirpb.Failure_RETRYABLE && !strings.Contains(f.Message, "signal: killed") {
			j.t.Errorf("attempt %d of %s failed by itself: %v", incident.Attempt, j.name, f)
		}
	}
}

func (j *job) noteEnd(status *weirpb.JobStatus) {
	j.noteFailures(status)
	j.attempts += uint64(status.Attempt)
	j.checkpoints += status.CheckpointsCompleted
}

// checkOutput compares all that the job has committed with what a plain loop gives for the ids below end.
func (j *job) checkOutput(end int64) (lines int) {
	j.noteOutput()
	surplus := make(map[ledger.Line]int)
	for _, line := range expected(end) {
		surplus[line]--
	}
	var booked int64
	for _, text := range cluster.Committed(j.t, j.books.Output()) {
		var line ledger.Line
		if err := json.Unmarshal([]byte(text), &line); err != nil {
			j.t.Fatalf("output %q: %v", text, err)
		}
		if lines++; line.Kind == "booked" {
			booked += line.Count
		} else {
			surplus[line]++
		}
	}
	if booked != end {
		j.t.Errorf("the operator state of %s counted %d events of %d", j.name, booked, end)
	}
	var wrong int
	for line, n := range surplus {
		if n == 0 {
			continue
		}
		if wrong++; wrong <= 10 {
			j.t.Errorf("the output of %s has %+d of %+v", j.name, n, line)
		}
	}
	if wrong > 0 {
		j.t.Fatalf("%d lines of %s are missing, repeated or wrong", wrong, j.name)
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

		key := [2]int64{id - id%250 + 250, id % 13}
		sum := periods[key]
		periods[key] = ledger.Line{Kind: "period", ID: key[0], Tagged: key[1], Count: sum.Count + 1, Balance: sum.Balance + line.Balance}
	}
	for _, line := range periods {
		lines = append(lines, line)
	}
	return lines
}
