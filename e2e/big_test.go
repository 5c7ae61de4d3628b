//go:build big

package e2e

import (
	"bufio"
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
)

var scale = flag.Float64("scale", 1, "multiplies the size of the input or the state")

func init() { cluster.Patience = time.Hour }

// peaks follows the most resident memory that any worker of a cluster has had.
type peaks struct {
	mu     sync.Mutex
	worker int64
}

// watch follows the workers of TaskManagers until those exit.
func (p *peaks) watch(t *testing.T, daemons ...*cluster.Daemon) {
	var watchers sync.WaitGroup
	t.Cleanup(watchers.Wait)
	for _, d := range daemons {
		daemon := d.PID()
		watchers.Go(func() {
			for ; t.Context().Err() == nil && cluster.Alive(daemon); time.Sleep(50 * time.Millisecond) {
				for _, pid := range cluster.Children(daemon) {
					_, peak := cluster.Memory(pid)
					p.mu.Lock()
					p.worker = max(p.worker, peak)
					p.mu.Unlock()
				}
			}
		})
	}
}

func (p *peaks) mebibytes() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.worker >> 20
}

func logDaemonPeaks(t *testing.T, c *cluster.Cluster) {
	for _, d := range slices.Concat(c.JobManagers, c.TaskManagers) {
		_, peak := cluster.Memory(d.PID())
		t.Logf("%s peaked at %d MiB", d.Name, peak>>20)
	}
}

const vocabulary = 200_000

func TestBigInput(t *testing.T) {
	c := cluster.Start(t, cluster.Options{TaskManagers: 2})
	var memory peaks
	memory.watch(t, c.TaskManagers...)
	var peak [2]int64
	for i, size := range []int{int(*scale * 1e8), int(*scale * 1e9)} {
		input, output := filepath.Join(t.TempDir(), "text"), t.TempDir()
		want := writeText(t, input, size)
		began := time.Now()
		c.Must("submit", cluster.Binary(t, "examples/wordcount"), "--name", fmt.Sprint("words-", i), "-p", "2", "--wait", "--", "--input", input, "--output", output)
		peak[i] = memory.mebibytes()
		t.Logf("%d MB took %v, and the larger worker peaked at %d MiB", size/1e6, time.Since(began).Round(time.Second), peak[i])
		checkCounts(t, output, want)
	}
	logDaemonPeaks(t, c)
	if peak[1] > 2*peak[0] {
		t.Errorf("ten times the text, in the same words, took a worker from %d to %d MiB", peak[0], peak[1])
	}
}

// writeText returns how often each word is in the file. Word n is "word" and its number.
func writeText(t *testing.T, path string, size int) []int64 {
	f, err := os.Create(path)
	check(t, err)
	defer f.Close()
	counts, w, random := make([]int64, vocabulary), bufio.NewWriter(f), rand.New(rand.NewPCG(1, 1))
	for line := []byte(nil); size > 0; size -= len(line) {
		line = line[:0]
		for range 10 {
			n := random.IntN(1 + random.IntN(vocabulary))
			counts[n]++
			line = append(strconv.AppendInt(append(line, "word"...), int64(n), 10), ' ')
		}
		line[len(line)-1] = '\n'
		_, _ = w.Write(line)
	}
	check(t, w.Flush())
	return counts
}

// checkCounts wants each count of each word, from 1 to its total, exactly once.
func checkCounts(t *testing.T, dir string, want []int64) {
	seen := make([][]bool, vocabulary)
	for n := range seen {
		seen[n] = make([]bool, want[n])
	}
	files, _ := filepath.Glob(filepath.Join(dir, "*.jsonl"))
	for _, path := range files {
		f, err := os.Open(path)
		check(t, err)
		for lines := bufio.NewScanner(f); lines.Scan(); {
			word, rest, _ := bytes.Cut(bytes.TrimPrefix(lines.Bytes(), []byte(`{"word":"word`)), []byte(`","count":`))
			n, badWord := strconv.Atoi(string(word))
			count, badCount := strconv.Atoi(string(bytes.TrimSuffix(rest, []byte("}"))))
			if badWord != nil || badCount != nil || count > len(seen[n]) || seen[n][count-1] {
				t.Fatalf("%s is wrong or repeated", lines.Bytes())
			}
			seen[n][count-1] = true
		}
		f.Close()
	}
	for n := range seen {
		if i := slices.Index(seen[n], false); i >= 0 {
			t.Fatalf("word%d lacks the count %d", n, i+1)
		}
	}
}

func TestBigState(t *testing.T) {
	const limit = 512
	c := cluster.Start(t, cluster.Options{TaskManagers: 3, TaskManagerFlags: []string{"--memory", fmt.Sprint(limit, "MiB")}})
	var memory peaks
	memory.watch(t, c.TaskManagers...)
	began := time.Now()
	done := func(what string) {
		t.Logf("%s in %v; the largest worker so far had %d MiB", what, time.Since(began).Round(time.Second), memory.mebibytes())
		began = time.Now()
	}

	feed := ledger.New(t)
	feed.Burst = int64(*scale*5e6) / ledger.Splits * ledger.Splits
	c.Must(feed.Args("submit", cluster.Binary(t, "e2e/jobs/hoard"), "-p", "2", "--backend", "pebble")...)
	job := c.Await("hoard", "a checkpoint of all the state", func(job *weirpb.JobStatus) bool {
		return len(job.Retained) > 0 && job.Retained[len(job.Retained)-1].StateBytes >= feed.Burst<<10
	})
	done(fmt.Sprintf("wrote and checkpointed %d MB", job.Retained[len(job.Retained)-1].StateBytes/1e6))

	victim := c.TaskManager(job.Taskmanagers[0])
	victim.Kill()
	c.AwaitRecovery("hoard", job.Attempt)
	done("recovered on a spare TaskManager")
	memory.watch(t, victim.Start())
	c.AwaitTaskManagers(3)
	c.Must("rescale", "hoard", "3")
	c.AwaitCheckpoints("hoard", 1)
	done("rescaled from 2 to 3 and checkpointed")

	feed.EndAt(2 * feed.Burst)
	c.Must("wait", "hoard")
	done("read every key back")
	var total int64
	for _, line := range cluster.Committed(t, feed.Output()) {
		n, err := strconv.ParseInt(line, 10, 64)
		check(t, err)
		total += n
	}
	logDaemonPeaks(t, c)
	t.Logf("the job had %d failures", c.Status("hoard").FailuresTotal)
	if total != 2*feed.Burst || memory.mebibytes() > limit*5/4 {
		t.Errorf("handled %d records of %d, in up to %d MiB", total, 2*feed.Burst, memory.mebibytes())
	}
}
