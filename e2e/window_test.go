package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
)

// windowTotals is the answer of a workload of bench/workloads.
type windowTotals struct{ outputs, checksum uint64 }

func splitMix(x uint64) uint64 {
	z := (x + 1) * 0x9E3779B97F4A7C15
	z = (z ^ z>>30) * 0xBF58476D1CE4E5B9
	z = (z ^ z>>27) * 0x94D049BB133111EB
	return z ^ z>>31
}

func (w *windowTotals) add(key, end, sum uint64) {
	w.outputs++
	w.checksum += splitMix(splitMix(splitMix(splitMix(key)+end)) + sum)
}

const windowKeys = 50_000

func windowEvent(i uint64) (key, amount, millis uint64) {
	return (splitMix(i) >> 1) % windowKeys, i % 1000, i / 200 * 2
}

type openWindow struct{ end, sum uint64 }

// plainSliding adds each event to its five windows. Events are in order of time, so a key has no more open.
func plainSliding(records uint64) (totals windowTotals) {
	open := make([][5]openWindow, windowKeys)
	for i := range records {
		key, amount, millis := windowEvent(i)
		for end := millis/2000*2000 + 2000; end <= millis+10_000; end += 2000 {
			w := &open[key][end/2000%5]
			if w.end != end {
				totals.close(key, w)
			}
			w.end, w.sum = end, w.sum+amount
		}
	}
	for key := range open {
		for i := range open[key] {
			totals.close(uint64(key), &open[key][i])
		}
	}
	return totals
}

func plainSessions(records uint64) (totals windowTotals) {
	open := make([]openWindow, windowKeys)
	for i := range records {
		key, amount, millis := windowEvent(i)
		w := &open[key]
		if millis > w.end {
			totals.close(key, w)
		}
		w.end, w.sum = millis+1999, w.sum+amount
	}
	for key := range open {
		totals.close(uint64(key), &open[key])
	}
	return totals
}

func (w *windowTotals) close(key uint64, window *openWindow) {
	if window.end > 0 {
		w.add(key, window.end, window.sum)
	}
	*window = openWindow{}
}

func committedTotals(t *testing.T, dir string) (totals windowTotals) {
	t.Helper()
	for _, line := range cluster.Committed(t, dir) {
		var part struct {
			Outputs  uint64
			Checksum string
		}
		if err := json.Unmarshal([]byte(line), &part); err != nil {
			t.Fatal(err)
		}
		checksum, err := strconv.ParseUint(part.Checksum, 16, 64)
		if err != nil {
			t.Fatal(err)
		}
		totals.outputs, totals.checksum = totals.outputs+part.Outputs, totals.checksum+checksum
	}
	return totals
}

func TestWindowsAreExactWhenATaskManagerIsKilled(t *testing.T) {
	t.Parallel()
	records := uint64(5_000_000)
	if cluster.Race() {
		records /= 5
	}
	for workload, plain := range map[string]func(uint64) windowTotals{"sliding": plainSliding, "session": plainSessions} {
		want := sync.OnceValue(func() windowTotals { return plain(records) })
		for _, backend := range []string{"heap", "pebble"} {
			t.Run(workload+" on "+backend, func(t *testing.T) {
				t.Parallel()
				c, out := cluster.Start(t, cluster.Options{TaskManagers: 3}), t.TempDir()
				name := c.Must("submit", cluster.Binary(t, "bench/workloads"), "-p", "2", "--backend", backend, "--checkpoint-interval", "150ms",
					"--", "--workload", workload, "--records", fmt.Sprint(records), "--keys", fmt.Sprint(windowKeys), "--output", out)
				// The first checkpoint holds only where the sources start.
				job := c.Await(name, "a checkpoint with open windows", func(job *weirpb.JobStatus) bool {
					return job.CheckpointsCompleted >= 2 && len(job.Workers) == 2
				})
				c.TaskManager(job.Workers[0].Taskmanager).Kill()
				if c.AwaitFinished(name).Attempt == job.Attempt {
					t.Fatal("the job finished before the kill")
				}
				if got := committedTotals(t, out); got != want() {
					t.Errorf("got %+v, and a plain loop gives %+v", got, want())
				}
			})
		}
	}
}

func TestStopKeepsAHalfFullWindowAndDrainFiresIt(t *testing.T) {
	t.Parallel()
	c, dir := cluster.Start(t, cluster.Options{TaskManagers: 2}), t.TempDir()
	input, clicks := filepath.Join(dir, "clicks.jsonl"), ""
	submit := func(name string, flags ...string) {
		c.Must(slices.Concat([]string{"submit", cluster.Binary(t, "examples/sessions"), "--name", name, "--checkpoint-interval", "100ms"},
			flags, []string{"--", "--input", input, "--output", dir, "--follow"})...)
	}
	click := func(user, at string) {
		clicks += fmt.Sprintf(`{"user":%q,"page":"/","at":"2026-03-02T%s:00Z"}`+"\n", user, at)
	}
	write := func() {
		f, err := os.OpenFile(input, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
		if err == nil {
			_, err = f.WriteString(clicks)
			err = errors.Join(err, f.Close())
		}
		clicks = ""
		if err != nil {
			t.Fatal(err)
		}
	}
	visits := func() string {
		var all []string
		for _, line := range cluster.Committed(t, filepath.Join(dir, "visits")) {
			var visit struct {
				User   string
				Clicks int
			}
			if err := json.Unmarshal([]byte(line), &visit); err != nil {
				t.Fatal(err)
			}
			all = append(all, fmt.Sprint(visit.User, ":", visit.Clicks))
		}
		slices.Sort(all)
		return strings.Join(all, " ")
	}
	// A visit that the last click has ended shows that all clicks were read.
	await := func(want string) { cluster.Eventually(t, "the visits "+want, func() bool { return visits() == want }) }

	click("early", "09:00")
	click("later", "09:20")
	click("long", "09:25")
	click("long", "09:40")
	write()
	submit("first", "-p", "2")
	await("early:1")
	lines := strings.Fields(c.Must("stop", "first", "--to", filepath.Join(dir, "savepoint")))
	if got := visits(); got != "early:1" {
		t.Fatalf("after a stop the visits are %s", got)
	}

	submit("second", "--from", lines[len(lines)-1], "--backend", "pebble")
	click("long", "10:00")
	write()
	await("early:1 later:1")
	c.Must("stop", "second", "--drain")
	if got := visits(); got != "early:1 later:1 long:3" {
		t.Fatalf("after a drain the visits are %s", got)
	}
}
