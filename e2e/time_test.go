package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/renameio/v2"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
)

// farFuture is a second of the year 2262.
const farFuture = "9214646400"

// timesJob runs the job in e2e/jobs/times.
type timesJob struct {
	*cluster.Cluster
	t     *testing.T
	lines []string
}

func newTimesJob(t *testing.T, taskManagers int, lines ...string) *timesJob {
	j := &timesJob{Cluster: cluster.Start(t, cluster.Options{TaskManagers: taskManagers}), t: t}
	j.add(lines...)
	return j
}

func (j *timesJob) binary() string { return cluster.Binary(j.t, "e2e/jobs/times") }

func (j *timesJob) submit(flags ...string) {
	j.Must(slices.Concat([]string{"submit", j.binary(), "--checkpoint-interval", "50ms"}, flags, []string{"--", "--input", "in", "--output", "out"})...)
}

func (j *timesJob) add(lines ...string) {
	j.lines = append(j.lines, lines...)
	check(j.t, renameio.WriteFile(filepath.Join(j.Dir, "in"), []byte(strings.Join(j.lines, "\n")), 0o600))
}

// wantOutput waits for as many lines as are wanted, and compares them.
func (j *timesJob) wantOutput(want ...string) {
	j.t.Helper()
	var got []string
	j.Await("times", "its output", func(*weirpb.JobStatus) bool {
		got = cluster.Committed(j.t, filepath.Join(j.Dir, "out"))
		return len(got) >= len(want)
	})
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		j.t.Fatalf("got %q, want %q", got, want)
	}
}

func (j *timesJob) awaitWhy(pattern string) {
	j.t.Helper()
	cluster.Eventually(j.t, "weir why to say "+pattern, func() bool { return regexp.MustCompile(pattern).MatchString(j.Must("why", "times")) })
}

// setAhead puts the clock of a TaskManager's workers a day ahead, and returns the function that sets it right.
func (j *timesJob) setAhead(d *cluster.Daemon) (mend func()) {
	path := filepath.Join(j.Dir, fmt.Sprint("ahead-", d.PID()))
	check(j.t, os.WriteFile(path, nil, 0o600))
	return func() { check(j.t, os.Remove(path)) }
}

func TestWhyNamesTimestampsThatAreAheadLateOrMissing(t *testing.T) {
	t.Parallel()
	j := newTimesJob(t, 1, "1", farFuture, farFuture, "2")
	j.submit()
	j.awaitWhy(`(?s)2 of the 4 records .* ahead of the wall clock.*"numbers#0".*all splits are quiet.*"tens" waits for 1970-01-01T00:00:10Z.*AdvanceWhenIdle`)
	j.add("50")
	j.wantOutput("first 1", "first "+farFuture, "first 2", "first 50", "0:2")
	j.add(slices.Repeat([]string{"2"}, 10)...)
	j.awaitWhy(`(?s)10 of the 15 records that reached "tens" were late.*"numbers#0" of "in" has had a record 48s behind.*MaxDisorder`)
}

// The first release made testdata/spoiled, from the lines 1, farFuture and 11. It dropped the last as late.
func TestRewindTimeMendsAJobThatTheFirstReleaseSpoiled(t *testing.T) {
	t.Parallel()
	spoiled, err := filepath.Abs("testdata/spoiled")
	check(t, err)
	j := newTimesJob(t, 1, "1", farFuture, "11")
	j.submit("--from", spoiled)
	j.awaitWhy(`(?s)The watermark of "tens".* is at 2262-01-01T00:00:00Z, in the future.*--rewind-time`)

	j.Run("upgrade", "times", j.binary(), "--rewind-time", "noon").Refused(t, 2, "--rewind-time", "2026-03-14T08:30:00Z")
	rewind := []string{"upgrade", "times", j.binary(), "--rewind-time", "1970-01-01T00:00:10Z"}
	wantMatch(t, j.Must(append(rewind, "--dry-run")...),
		`"tens" goes back from 2262-01-01T00:00:00Z to 1970-01-01T00:00:10Z. Its windows of 10s that end after 1970-01-01T00:00:10Z .* may fire again`)
	j.Must(rewind...)
	j.add("12", "13", "21")
	j.wantOutput("first 12", "first 13", "first 21", "10:2")

	// Only one restore goes back: after the next, the window that has fired stays so.
	job := j.AwaitCheckpoints("times", 2)
	killWorker(t, j.Cluster, job, int(job.Workers[0].Pid))
	j.add("14", "31")
	j.wantOutput("first 12", "first 13", "first 21", "10:2", "first 14", "first 31", "20:1")
}

// The first release made testdata/joined, from the lines 101, 103 and 102. Its join kept records with timers, not with a TTL.
func TestAnIntervalJoinOfTheFirstReleaseKeepsItsRecords(t *testing.T) {
	t.Parallel()
	joined, err := filepath.Abs("testdata/joined")
	check(t, err)
	j := newTimesJob(t, 1, "101", "103", "102", "160")
	j.Must("submit", j.binary(), "--from", joined, "--checkpoint-interval", "50ms", "--", "--input", "in", "--output", "out", "--pairs")
	j.AwaitCheckpoints("times", 3) // The watermark has moved on by more than the join's interval.
	j.add("101", "104")
	j.wantOutput("101-102", "101-104", "101-104", "103-104")
}

func TestAClockThatIsAheadForAMomentCostsNothing(t *testing.T) {
	t.Parallel()
	j := newTimesJob(t, 1, "1")
	j.submit()
	j.wantOutput("first 1")
	mend := j.setAhead(j.TaskManagers[0])
	j.add("1", "2")
	j.wantOutput("first 1", "first 2")
	mend()
	j.add("1", "2", "3")
	j.wantOutput("first 1", "first 2", "first 3")
	if text := j.Must("why", "times"); strings.Contains(text, "stand still at") {
		t.Error(text)
	}
}

func TestAHostWhoseClockIsWrongIsAvoided(t *testing.T) {
	t.Parallel()
	j := newTimesJob(t, 2, "1")
	j.submit()
	j.wantOutput("first 1")
	job := j.Status("times")
	wrong := job.Taskmanagers[0]
	j.setAhead(j.TaskManager(wrong))
	killWorker(t, j.Cluster, job, int(job.Workers[0].Pid))
	j.add("1", "2")
	j.wantOutput("first 1", "first 2")
	job = j.Status("times")
	if job.Taskmanagers[0] == wrong {
		t.Errorf("the job is still on %s", wrong)
	}
	wantMatch(t, j.Must("status", "times"), wrong+`.*the clock of host \S+ reads \S+ and the JobManager's reads`)
}
