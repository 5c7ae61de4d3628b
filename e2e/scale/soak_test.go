//go:build chaos

package scale

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weirstream/weir/e2e/branches"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
)

var length = flag.Duration("soak", 15*time.Minute, "how long the soak test runs")

const sampleInterval = 10 * time.Second

// A measure may be this much above where it was, since buffers and connections come and go.
var measures = []struct {
	name  string
	slack func(early int) int
}{
	{"MiB", func(early int) int { return 4 + early/10 }},
	{"goroutines", func(int) int { return 2 }},
	{"open files", func(int) int { return 4 }},
}

// Two jobs run undisturbed, one on each backend. A third is killed and saved all
// the time, so that whatever a daemon leaks with each attempt adds up.
func TestSoakLeaksNothing(t *testing.T) {
	c := cluster.Start(t, cluster.Options{
		TaskManagers: 2, Slots: 3, TaskManagerFlags: []string{"--memory", "192MiB"},
		// Has every process list its goroutines on stderr.
		Env: []string{fmt.Sprintf("GODEBUG=scheddetail=1,schedtrace=%d", sampleInterval.Milliseconds())},
	})
	feeds := make(map[string]*ledger.Control)
	for _, job := range [][2]string{{"heap", "heap"}, {"pebble", "pebble"}, {"restless", "pebble"}} {
		feeds[job[0]] = ledger.New(t)
		c.Must(feeds[job[0]].Args("submit", branches.Binary(t), "--name", job[0], "--backend", job[1], "-p", "2", "--checkpoint-interval", "500ms")...)
	}

	samples := make(map[string][][]int)
	for began := time.Now(); time.Since(began) < *length; {
		time.Sleep(sampleInterval)
		for name, sample := range sampleAll(t, c) {
			samples[name] = append(samples[name], sample)
		}
		c.Must("savepoint", "restless")
		job := c.AwaitCheckpoints("restless", 1)
		if err := syscall.Kill(int(job.Workers[0].Pid), syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		c.AwaitRecovery("restless", job.Attempt)
	}
	for _, name := range slices.Sorted(maps.Keys(samples)) {
		expectFlat(t, name, samples[name])
	}
	for name, books := range feeds {
		books.End()
		job := c.AwaitFinished(name)
		t.Logf("%s: %d lines are exact, after %d attempts and %d checkpoints", name, branches.Check(t, books), job.Attempt, job.CheckpointsCompleted)
	}
}

func sampleAll(t *testing.T, c *cluster.Cluster) map[string][]int {
	samples := make(map[string][]int)
	for _, d := range slices.Concat(c.JobManagers, c.TaskManagers) {
		samples[d.Name] = sample(d.PID(), d.Log())
	}
	for _, name := range []string{"heap", "pebble"} {
		job := c.Status(name)
		if job.Attempt != 1 {
			t.Fatalf("%s has restarted, which would hide a leak: %v", name, job.Failures)
		}
		for _, worker := range job.Workers {
			d := c.TaskManager(worker.Taskmanager)
			segments, _ := filepath.Glob(filepath.Join(d.DataDir, "logs", job.Run, "*.log"))
			if len(segments) == 0 {
				t.Fatalf("%s has no log of %s", d.Name, name)
			}
			log, _ := os.ReadFile(segments[len(segments)-1])
			samples[name+" worker on "+d.Name] = sample(int(worker.Pid), string(log))
		}
	}
	return samples
}

// liveGoroutine matches all but the status of one that has exited, which is 6.
var liveGoroutine = regexp.MustCompile(`(?m)^ +(G\d+): status=[^6]`)

// sample returns the measures of a process.
func sample(pid int, stderr string) []int {
	memory, _ := cluster.Memory(pid)
	files, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	return []int{int(memory >> 20), lastingGoroutines(stderr), len(files)}
}

// lastingGoroutines counts those in both of the last two traces. That leaves
// out the ones of a checkpoint under way, which a busy machine nearly always has.
func lastingGoroutines(stderr string) (n int) {
	traces, seen := strings.Split(stderr, "SCHED "), make(map[string]int)
	for _, trace := range traces[max(len(traces)-2, 0):] {
		for _, match := range liveGoroutine.FindAllStringSubmatch(trace, -1) {
			seen[match[1]]++
			if seen[match[1]] == 2 {
				n++
			}
		}
	}
	return n
}

// expectFlat compares the last fifth of a run with the second, by which time caches have filled.
func expectFlat(t *testing.T, process string, samples [][]int) {
	for m, measure := range measures {
		var medians []int
		for fifth := range 5 {
			var values []int
			for _, sample := range samples[fifth*len(samples)/5 : (fifth+1)*len(samples)/5] {
				values = append(values, sample[m])
			}
			slices.Sort(values)
			medians = append(medians, values[len(values)/2])
		}
		t.Logf("%-32s %-10s %4d", process, measure.name, medians)
		if early, late := medians[1], medians[4]; early == 0 || late > early+measure.slack(early) {
			t.Errorf("%s went from %d to %d %s", process, early, late, measure.name)
		}
	}
}
