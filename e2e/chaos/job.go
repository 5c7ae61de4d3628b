package main

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/branches"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
)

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
	receipts              []string // patterns
	attempts, checkpoints uint64
}

func newJob(s *site, backend string) *job {
	j := &job{t: s.t, name: backend, books: ledger.New(s.t), parallelism: 3, committed: make(map[string]int64)}
	s.Must(j.submission(strconv.Itoa(j.parallelism))...)
	return j
}

func (j *job) submission(parallelism string, flags ...string) []string {
	return append(j.books.Args(append([]string{
		"submit", branches.Binary(j.t), "--name", j.name, "--backend", j.name, "-p", parallelism, "--checkpoint-interval", "300ms",
	}, flags...)...), "--ballast")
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
	if status.State == weirpb.JobState_STOPPED {
		j.receipts = append(j.receipts, ".out-"+status.Run+"-*.receipt")
	}
	j.attempts += uint64(status.Attempt)
	j.checkpoints += status.CheckpointsCompleted
}

// hiddenFiles lists those in the output folder, but for the empty receipts that
// a stopped run keeps in case it is resumed.
func (j *job) hiddenFiles() []string {
	hidden := glob(j.books.Output(), ".*")
	for _, pattern := range j.receipts {
		receipts := glob(j.books.Output(), pattern)
		hidden = slices.DeleteFunc(hidden, func(path string) bool { return slices.Contains(receipts, path) })
	}
	return hidden
}
