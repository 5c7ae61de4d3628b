//go:build operations

package rollback

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/e2e/cluster"
)

type savepoint struct {
	Location, Origin, Problem string
	Bytes                     int64
	Taken                     time.Time
}

// savepoints returns the locations that `weir savepoints` lists with an origin.
func (s site) savepoints(origin string) (locations []string) {
	var all []savepoint
	s.decode(&all, "savepoints", "ledger")
	for i, listed := range all {
		if listed.Problem != "" || listed.Bytes == 0 || i > 0 && listed.Taken.Before(all[i-1].Taken) {
			s.Fatalf("the list is %+v", all)
		}
		if listed.Origin == origin {
			locations = append(locations, listed.Location)
		}
	}
	return locations
}

func TestScheduledSavepointsRotateThroughAKillAndRestore(t *testing.T) {
	t.Parallel()
	s := startLedger(t, "--savepoint-every", "1s", "--keep", "2", "--retain", "5")
	users := []string{s.Must("savepoint", "ledger"), s.Must("savepoint", "ledger", "--to", "here"), s.Must("savepoint", "ledger", "--to", "file://"+t.TempDir())}
	var scheduled []string
	await := func(what string, holds func() bool) {
		cluster.Eventually(t, what, func() bool {
			s.AwaitCheckpoints("ledger", 1)
			scheduled = s.savepoints("schedule")
			return holds()
		})
	}
	await("a scheduled savepoint", func() bool { return len(scheduled) > 0 })
	oldest := strings.TrimPrefix(scheduled[0], "file://")
	if !filepath.IsAbs(oldest) {
		t.Fatalf("%s is no local folder", oldest)
	}
	s.reboot()
	await("the oldest to be deleted", func() bool {
		_, err := os.Stat(oldest)
		return os.IsNotExist(err) && len(scheduled) == 2 && len(s.Status("ledger").Retained) == 5
	})
	if got := s.savepoints("user"); !slices.Equal(got, users) {
		t.Errorf("the user's savepoints are %v, want %v", got, users)
	}

	// They outlive their job, and a new one goes on from the last exactly.
	s.Must("cancel", "ledger")
	s.Must("delete", "ledger")
	scheduled = s.savepoints("schedule")
	if len(scheduled) != 2 || !slices.Equal(s.savepoints("user"), users[:1]) {
		t.Fatalf("after the job is deleted:\n%s", s.Must("savepoints", "ledger"))
	}
	if err := os.Rename(s.books.Output(), s.books.Output()+"-before"); err != nil {
		t.Fatal(err)
	}
	s.books.End()
	s.Must(s.books.Args("submit", cluster.Binary(t, "e2e/jobs/ledger1"), "--from", scheduled[1], "-p", "3", "--backend", "pebble", "--wait")...)
	s.books.CheckRest()
}
