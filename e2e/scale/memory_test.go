//go:build chaos && linux

package scale

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
)

var (
	operators = flag.Int64("operators", 51, "how many keyed operators TestMemoryOfManyKeyedOperators has")
	keys      = flag.Int64("keys", 120_000, "how many keys each of them has")
)

func TestMemoryOfManyKeyedOperators(t *testing.T) {
	const budget = 256 << 20
	defer func(patience time.Duration) { cluster.Patience = patience }(cluster.Patience)
	cluster.Patience = 10 * time.Minute
	c := cluster.Start(t, cluster.Options{TaskManagers: 1, Slots: 2, TaskManagerFlags: []string{"--memory", "256MiB"}})
	feed := ledger.New(t)
	feed.Burst, feed.Rate = *keys/ledger.Splits*ledger.Splits, 0
	submit := feed.Args("submit", cluster.Binary(t, "e2e/jobs/chain"), "-p", "2", "--backend", "pebble", "--checkpoint-interval", "2s")
	c.Must(append(submit, "--operators", fmt.Sprint(*operators), "--keys", fmt.Sprint(feed.Burst))...)

	var peak int64
	await := func(what string, holds func(*weirpb.JobStatus) bool) {
		began := time.Now()
		cluster.Eventually(t, what, func() bool {
			for _, pid := range c.TaskManagers[0].Workers() {
				_, most := cluster.Memory(pid)
				peak = max(peak, most)
			}
			time.Sleep(100 * time.Millisecond)
			return holds(c.Status("chain"))
		})
		t.Logf("waited %v for %s; the peak so far is %d MiB", time.Since(began).Round(time.Second/10), what, peak>>20)
	}
	await("a write of every key", func(job *weirpb.JobStatus) bool {
		var handled uint64
		for _, worker := range job.Workers {
			for _, task := range worker.Stats.GetTasks() {
				if int64(task.Task) == *operators {
					handled += task.RecordsIn
				}
			}
		}
		return int64(handled) >= feed.Burst
	})
	rescale := c.Begin("rescale", "chain", "1")
	await("a rescale, which copies every database", func(job *weirpb.JobStatus) bool {
		return job.Parallelism == 1 && job.State == weirpb.JobState_RUNNING
	})
	rescale.Result()
	again := feed.Burst / 10
	feed.EndAt(feed.Burst + again)
	await("a read of every tenth key", func(job *weirpb.JobStatus) bool { return job.Ended != nil })

	var sum int64
	for _, line := range cluster.Committed(t, feed.Output()) {
		n, _ := strconv.ParseInt(line, 10, 64)
		sum += n
	}
	// Each operator adds 1 when it first sees a key, and 2 when it sees it again.
	if want := *operators * (feed.Burst + 2*again); sum != want || peak > budget {
		t.Errorf("the sum is %d, want %d; the worker had up to %d MiB of %d", sum, want, peak>>20, budget>>20)
	}
}

// inCgroup returns a command prefix under which a daemon finds that it runs in a service's cgroup, with
// the limit on the slice above. The cgroup is a stand-in made of plain files, so the kernel enforces nothing.
func inCgroup(t *testing.T, version int, limit int64) []string {
	dir := t.TempDir()
	files := map[string]string{
		"cgroup":                              "0::/weir.slice/tm.service\n",
		"mountinfo":                           "30 20 0:26 / " + dir + "/fs rw - cgroup2 cgroup2 rw\n",
		"fs/weir.slice/memory.max":            fmt.Sprintln(limit),
		"fs/weir.slice/tm.service/memory.max": "max\n",
	}
	if version == 1 {
		files = map[string]string{
			"cgroup":    "4:memory:/weir.slice/tm.service\n",
			"mountinfo": "30 20 0:26 / " + dir + "/fs rw - cgroup cgroup rw,memory\n",
			"fs/weir.slice/tm.service/memory.limit_in_bytes": "9223372036854771712\n",
			"fs/weir.slice/tm.service/memory.stat":           fmt.Sprintln("hierarchical_memory_limit", limit),
		}
	}
	if err := os.MkdirAll(filepath.Join(dir, "fs/weir.slice/tm.service"), 0o700); err != nil {
		t.Fatal(err)
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	const script = `mount --bind "$0/cgroup" /proc/$$/cgroup && mount --bind "$0/mountinfo" /proc/$$/mountinfo && exec "$@"`
	return []string{"unshare", "--mount", "sh", "-c", script, dir}
}

func TestMemoryLimitOfANestedCgroupIsSeen(t *testing.T) {
	c := cluster.Start(t, cluster.Options{})
	want := map[*cluster.Daemon]int64{}
	for version := 1; version <= 2; version++ {
		byDefault, tooMuch := c.NewTaskManager(), c.NewTaskManager("--memory", "2GiB")
		want[byDefault], want[tooMuch] = 200<<20, 300<<20
		byDefault.Prefix, tooMuch.Prefix = inCgroup(t, version, 400<<20), inCgroup(t, version, 400<<20)
		byDefault.Start()
		tooMuch.Start()
	}
	for _, m := range c.AwaitTaskManagers(len(want)).Taskmanagers {
		if d := c.TaskManager(m.Id); m.Memory != want[d] {
			t.Errorf("%s offers %d MiB, want %d", d.Name, m.Memory>>20, want[d]>>20)
		}
	}
}

func TestMemoryRunsOutForTheHeapJobAlone(t *testing.T) {
	c := cluster.Start(t, cluster.Options{Slots: 2})
	host := c.NewTaskManager()
	host.Prefix = inCgroup(t, 2, 400<<20)
	host.Start()
	c.AwaitTaskManagers(1)
	books := ledger.New(t)
	c.Must(books.Args("submit", cluster.Binary(t, "e2e/jobs/ledger1"), "--name", "ledger", "--checkpoint-interval", "100ms")...)

	// The state stops growing past the job's share, but within the host's memory.
	feed := ledger.New(t)
	feed.Burst, feed.Rate = 1_500_000, 0
	submit := feed.Args("submit", cluster.Binary(t, "e2e/jobs/chain"), "--checkpoint-interval", "1h")
	c.Must(append(submit, "--keys", "1000000000")...)
	cluster.Eventually(t, "a warning", func() bool { return strings.Contains(c.Must("why", "chain"), "--backend pebble") })
	if job := c.Status("chain"); job.FailuresTotal > 0 {
		t.Fatalf("the warning came after %v", job.Failures)
	}
	if why := c.Must("why", "ledger"); strings.Contains(why, "memory") {
		t.Errorf("the neighbour is warned too: %s", why)
	}

	feed.EndAt(20_000_000)
	job := c.AwaitState("chain", weirpb.JobState_FAILED)
	if cause := job.Failures[0].Failure.Message; !strings.Contains(cause, "ran out of memory") {
		t.Errorf("it failed with %q", cause)
	}
	if neighbour := c.Status("ledger"); neighbour.FailuresTotal > 0 || !host.Running() {
		t.Errorf("the TaskManager has gone, or the neighbour failed: %v", neighbour.Failures)
	}
	finishLedger(c, books)
}
