package main

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/bench/results"
	"github.com/weirstream/weir/e2e/cluster"
)

const (
	steadyPackage = "bench/steady"
	// steadyMemory is what each TaskManager has for state on disk, in MiB.
	steadyMemory = 1024
)

// A stateSize is a row in which the steady job goes through every change.
type stateSize struct {
	name, label string
	load
}

var stateSizes = []stateSize{
	{"changes-heap-200mb", "200 MB, heap", load{keys: million}},
	{"changes-disk-200mb", "200 MB, disk", load{keys: million, diskMiB: steadyMemory}},
	{"changes-heap-2gb", "2 GB, heap", load{keys: 10 * million}},
	{"changes-disk-2gb", "2 GB, disk", load{keys: 10 * million, diskMiB: steadyMemory}},
	{"changes-disk-10gb", "10 GB, disk", load{keys: 50 * million, diskMiB: steadyMemory}},
}

// A change is something that makes the steady job start a new attempt. It gives two figures: the longest gap in
// handling any probe key, and the longest gap in the committed output of any.
type change struct {
	name, label string
	// target is for the gap in handling, in seconds.
	target float64
	// prepare, which may be nil, is not measured.
	prepare, make func(*job)
}

// Each change leaves the job as the next needs it.
var changes = []change{
	{"upgrade", "an upgrade", 0.5, nil, func(j *job) { j.Must("upgrade", jobName, anotherBinary(j.t, steadyPackage)) }},
	{"kill", "`kill -9`", 1, (*job).awaitMirrors, (*job).killAndRecover},
	{"standby", "`kill -9` with a standby", 1, (*job).addStandby, (*job).killAndRecover},
	{"rescale", "a rescale", 0.5, (*job).removeStandby, func(j *job) { j.Must("rescale", jobName, "3") }},
}

func (c change) handlingFigure() string { return c.name + "_handling_gap_s" }
func (c change) outputFigure() string   { return c.name + "_output_gap_s" }

// sizeBesideFlink is the row in which Flink runs too.
const sizeBesideFlink = "changes-disk-2gb"

func changeRows(f flink) (all []row) {
	for _, size := range stateSizes {
		r := row{name: size.name, weir: size.measure}
		if size.name == sizeBesideFlink {
			r.tuned, r.forSt = f.changes(size, "rocksdb"), f.changes(size, "forst")
		}
		all = append(all, r)
	}
	return all
}

func changeLimits() (all []results.Limit) {
	for _, size := range stateSizes {
		for _, c := range changes {
			target := c.target
			if c.name == "kill" && size.diskMiB == 0 {
				target = 2 // The state has to be read into memory again.
			}
			where := " at " + c.label + ", " + size.label
			all = append(all,
				results.Limit{Row: size.name, Figure: c.handlingFigure(), Label: "Gap in handling" + where, Target: target, Unit: " s"},
				results.Limit{Row: size.name, Figure: c.outputFigure(), Label: "Gap in output" + where, Target: target + steadyInterval.Seconds() + 1, Unit: " s"})
		}
	}
	return all
}

const steadyInterval = time.Second

func (size stateSize) scaledKeys() uint64 {
	return max(uint64(float64(size.keys)**scale), 2*results.ProbeKeys)
}

// measure fills the state at parallelism 2, and then makes each change in turn.
func (size stateSize) measure(t cluster.T) results.Figures {
	keys := size.scaledKeys()
	j := newCluster(t, size.load, cluster.Options{TaskManagers: 4})
	j.program, j.output = steadyPackage, t.TempDir()
	w := watchSteady(t, j.output)
	j.args = []string{"--keys", fmt.Sprint(keys), "--probes", w.address, "--output", j.output}
	j.submit(steadyInterval)
	j.awaitFilled(keys)

	figures := results.Figures{}
	for _, c := range changes {
		if c.prepare != nil {
			c.prepare(j)
		}
		before, from := j.AwaitCheckpoints(jobName, 2), time.Now()
		c.make(j)
		after := j.AwaitCheckpoints(jobName, 2)
		handling, output := w.longestGaps(from)
		if after.Attempt != before.Attempt+1 {
			t.Fatalf("%s took the job from attempt %d to %d: %v", c.label, before.Attempt, after.Attempt, after.Failures)
		}
		figures[c.handlingFigure()], figures[c.outputFigure()] = handling.Seconds(), output.Seconds()
	}
	j.Must("cancel", jobName)
	cluster.Eventually(t, "the workers to end", func() bool {
		return !slices.ContainsFunc(j.TaskManagers, func(d *cluster.Daemon) bool { return len(d.Workers()) > 0 })
	})
	check(t, results.CheckProbes(outputOf[results.Probe](j)))
	return figures
}

// awaitFilled waits until the source of the first task has made a record for each key.
func (j *job) awaitFilled(keys uint64) {
	j.Await(jobName, "its keys to be filled", func(s *weirpb.JobStatus) bool {
		var made uint64
		for _, w := range s.Workers {
			for _, task := range w.Stats.GetTasks() {
				if task.Task == 0 {
					made += task.RecordsIn
				}
			}
		}
		return made >= keys
	})
}

func (j *job) awaitMirrors() {
	since := j.Status(jobName).Retained[0].Barrier.Checkpoint
	j.Await(jobName, "its mirrors to catch up", func(s *weirpb.JobStatus) bool {
		return !slices.ContainsFunc(s.Mirrors, func(m *weirpb.MirrorStatus) bool { return m.Checkpoint < since })
	})
}

// killAndRecover kills a TaskManager of the job, and waits for the next attempt to run.
func (j *job) killAndRecover() {
	before := j.Status(jobName)
	j.TaskManager(before.Taskmanagers[0]).Kill()
	j.AwaitRecovery(jobName, before.Attempt)
}

func (j *job) addStandby() {
	j.restartTaskManagers()
	j.Must("rescale", jobName, "2", "--standby")
	j.Await(jobName, "its standby", func(s *weirpb.JobStatus) bool { return s.Standby.GetLoaded() && s.Standby.CheckpointsBehind == 0 })
}

func (j *job) removeStandby() {
	j.Must("rescale", jobName, "2", "--standby=false")
	j.restartTaskManagers()
}

func (j *job) restartTaskManagers() {
	for _, d := range j.TaskManagers {
		if !d.Running() {
			d.Start()
		}
	}
	j.AwaitTaskManagers(len(j.TaskManagers))
}

// outputPoll is how often the output folder is listed.
const outputPoll = 10 * time.Millisecond

// A steadyWatch notes, from outside the steady job, when each probe key is handled and when output of it appears.
type steadyWatch struct {
	address string

	mu                 sync.Mutex
	handled, committed [results.ProbeKeys][]time.Time
}

func watchSteady(t cluster.T, output string) *steadyWatch {
	probes, err := net.ListenPacket("udp", "127.0.0.1:0")
	check(t, err)
	w, stop := &steadyWatch{address: probes.LocalAddr().String()}, make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() { w.listen(probes) })
	watching.Go(func() { w.poll(output, stop) })
	t.Cleanup(func() {
		probes.Close()
		close(stop)
		watching.Wait()
	})
	return w
}

func (w *steadyWatch) listen(probes net.PacketConn) {
	for key := make([]byte, 1); ; {
		if _, _, err := probes.ReadFrom(key); err != nil {
			return
		}
		w.note(&w.handled[key[0]%results.ProbeKeys])
	}
}

// poll reads each file that has been committed, and notes which probe keys it has.
func (w *steadyWatch) poll(output string, stop <-chan struct{}) {
	seen := map[string]bool{}
	for {
		select {
		case <-stop:
			return
		case <-time.After(outputPoll):
		}
		entries, _ := os.ReadDir(output)
		for _, entry := range entries {
			if name := entry.Name(); !seen[name] && !strings.HasPrefix(name, ".") {
				seen[name] = true
				w.noteFile(filepath.Join(output, name))
			}
		}
	}
}

func (w *steadyWatch) noteFile(path string) {
	text, _ := os.ReadFile(path) // A file that cannot be read can only lengthen a gap.
	for key := range w.committed {
		if bytes.Contains(text, fmt.Appendf(nil, `"Key":%d,`, key)) {
			w.note(&w.committed[key])
		}
	}
}

func (w *steadyWatch) note(events *[]time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	*events = append(*events, time.Now())
}

// longestGaps returns the longest gaps of any probe key, from a time until now.
func (w *steadyWatch) longestGaps(from time.Time) (handling, output time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	for key := range results.ProbeKeys {
		handling = max(handling, results.LongestGap(w.handled[key], from, now))
		output = max(output, results.LongestGap(w.committed[key], from, now))
	}
	return handling, output
}
