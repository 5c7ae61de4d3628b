//go:build operations

package poison

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
)

// books writes the job's input, and works out what the job would make of it without the poison.
type books struct {
	t              *testing.T
	dir            string
	files          int
	totals, counts map[string]int
	out, failed    []string
}

func newBooks(t *testing.T) *books {
	b := &books{t: t, dir: t.TempDir(), totals: map[string]int{}, counts: map[string]int{}}
	if err := os.Mkdir(filepath.Join(b.dir, "in"), 0o777); err != nil {
		t.Fatal(err)
	}
	return b
}

// add writes a file with five poison records. Two of them are equal, and one has a key that no other record has.
func (b *books) add() {
	poisonKeys := map[int]string{100: "k1", 300: "k2", 301: "k2", 600: "lone", 999: "k3"}
	var text strings.Builder
	for i := range 1000 {
		key, poison := poisonKeys[i]
		amount := 1000 + b.files
		if !poison {
			key, amount = fmt.Sprint("k", i%7), i
		}
		line := fmt.Sprintf(`{"key":%q,"amount":%d,"poison":%v}`, key, amount, poison)
		text.WriteString(line + "\n")
		if poison {
			b.failed = append(b.failed, line)
			continue
		}
		b.totals[key] += amount
		b.counts[key]++
		b.out = append(b.out, fmt.Sprintf(`"%s has %d"`, key, b.totals[key]))
	}
	b.files++
	draft := filepath.Join(b.dir, "draft")
	if err := os.WriteFile(draft, []byte(text.String()), 0o666); err != nil {
		b.t.Fatal(err)
	}
	if err := os.Rename(draft, filepath.Join(b.dir, "in", fmt.Sprint(b.files, ".jsonl"))); err != nil {
		b.t.Fatal(err)
	}
}

func (b *books) committed(folder string) []string {
	return slices.Sorted(slices.Values(cluster.Committed(b.t, filepath.Join(b.dir, folder))))
}

// check compares the output of a job that has ended, which includes its last state.
func (b *books) check() {
	for key, total := range b.totals {
		b.out = append(b.out, fmt.Sprintf(`"%s ends with %d %d 0"`, key, total, b.counts[key]))
	}
	for folder, want := range map[string][]string{"out": b.out, "failed": b.failed} {
		if got := b.committed(folder); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			b.t.Errorf("%s is wrong, with %d lines for %d: %.500q", folder, len(got), len(want), strings.Join(got, " "))
		}
	}
}

func TestTenPoisonRecordsLeaveNoTraceThroughKills(t *testing.T) {
	for _, backend := range []string{"heap", "pebble"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			c, b := cluster.Start(t, cluster.Options{TaskManagers: 2}), newBooks(t)
			c.Must("submit", cluster.Binary(t, "e2e/jobs/poison"), "-p", "2", "--backend", backend, "--checkpoint-interval", "200ms", "--", "--dir", b.dir, "--watch")
			for _, victim := range []*cluster.Daemon{c.TaskManagers[0], c.JobManagers[0]} {
				before := c.Status("poison").FailuresTotal
				b.add()
				c.Await("poison", "some failures", func(job *weirpb.JobStatus) bool { return job.FailuresTotal >= before+3 })
				victim.Kill()
				victim.Start()
				c.AwaitTaskManagers(2)
				c.Await("poison", "the poison to be set aside", func(job *weirpb.JobStatus) bool { return job.SetAsideTotal >= uint64(len(b.failed)) })
				cluster.Eventually(t, "the file's output", func() bool { return len(b.committed("out")) >= len(b.out) })
			}
			c.Must("stop", "poison", "--drain")
			b.check()
			if job := c.Status("poison"); job.SetAsideTotal != 10 {
				t.Errorf("the status counts %d records as set aside", job.SetAsideTotal)
			}
		})
	}
}

func TestAJobThatIsStartedByHandSetsRecordsAside(t *testing.T) {
	t.Parallel()
	b := newBooks(t)
	b.add()
	job := exec.CommandContext(t.Context(), cluster.Binary(t, "e2e/jobs/poison"), "--dir", b.dir)
	job.Env = append(os.Environ(), "WEIR_PARALLELISM=2")
	if output, err := job.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	b.check()
}
