//go:build operations

package rollback

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
	"github.com/weirstream/weir/internal/kafkatest"
)

// site is a cluster that runs the ledger job.
type site struct {
	*testing.T
	*cluster.Cluster
	books *ledger.Control
}

func startLedger(t *testing.T, flags ...string) site {
	s := site{t, cluster.Start(t, cluster.Options{TaskManagers: 2, Slots: 2}), ledger.New(t)}
	s.Must(s.books.Args(append([]string{"submit", cluster.Binary(t, "e2e/jobs/ledger1"), "-p", "2", "--checkpoint-interval", "200ms"}, flags...)...)...)
	cluster.Eventually(t, "output", func() bool { return len(s.books.Lines()) > 0 })
	return s
}

// upgrade returns once the second version has output, and no checkpoint of the first is among the retained ones.
func (s site) upgrade(flags ...string) {
	s.Must(append([]string{"upgrade", "ledger", cluster.Binary(s, "e2e/jobs/ledger2")}, flags...)...)
	cluster.Eventually(s, "the second version's output", func() bool { return slices.ContainsFunc(s.books.Lines(), bySecondVersion) })
	s.AwaitCheckpoints("ledger", 4)
}

func bySecondVersion(line ledger.Line) bool { return line.Since > 0 }

func (s site) reboot() {
	daemons := slices.Concat(s.JobManagers, s.TaskManagers)
	for _, d := range daemons {
		d.Kill()
	}
	for _, d := range daemons {
		d.Start()
	}
}

func (s site) decode(into any, command ...string) {
	s.Helper()
	if err := json.Unmarshal([]byte(s.Must(append(command, "--json")...)), into); err != nil {
		s.Fatal(err)
	}
}

// finish checks that the second version's output is still there, in files of the attempts that the preview has
// named, and that all other output is that of a run with no upgrade.
func (s site) finish(firstAttempt int) {
	s.books.End()
	s.Must("wait", "ledger")
	if !slices.ContainsFunc(s.books.Lines(), bySecondVersion) {
		s.Fatal("the second version's output was taken back")
	}
	files, _ := filepath.Glob(filepath.Join(s.books.Output(), "out-*"))
	run := s.Status("ledger").Run
	for _, file := range files {
		if text, _ := os.ReadFile(file); !strings.Contains(string(text), `"since"`) {
			continue
		}
		if filepath.Base(file) < fmt.Sprintf("out-%s-%04d", run, firstAttempt) {
			s.Errorf("%s is from before attempt %d", file, firstAttempt)
		}
		if err := os.Remove(file); err != nil {
			s.Fatal(err)
		}
	}
	s.books.Check()
}

type preview struct {
	FirstAttempt int `json:"first_attempt"`
	Sinks        []struct{ Operator, Folder string }
	Splits       []struct{ From, To string }
}

func TestARunningJobGoesBackWhileItsCommitHangs(t *testing.T) {
	t.Parallel()
	s := startLedger(t)
	s.Cluster.Run("rollback", "ledger", "--yes").Refused(t, 1, "keeps nothing from before an upgrade")
	first := s.Status("ledger")
	s.upgrade("--backend", "pebble", "-p", "3")
	s.reboot()
	s.AwaitCheckpoints("ledger", 2)

	var p preview
	s.decode(&p, "rollback", "ledger", "--dry-run")
	if len(p.Sinks) != 1 || p.Sinks[0].Folder != s.books.Output() || len(p.Splits) == 0 {
		t.Errorf("the dry run gives %+v", p)
	}
	s.Cluster.Run("rollback", "ledger").Refused(t, 1, "--yes")
	if job := s.Status("ledger"); job.Parallelism != 3 || len(job.RollbackPoints) != 1 {
		t.Fatalf("the job has changed unasked: %v", job)
	}

	s.books.Catch(ledger.InCommit)
	s.Must("rollback", "ledger", "--yes")
	if job := s.Status("ledger"); !slices.Equal(job.BinarySha256, first.BinarySha256) || job.Parallelism != 2 || job.Backend != weirpb.Backend_HEAP {
		t.Errorf("the job is back as %v", job)
	}
	s.finish(p.FirstAttempt)
}

func TestAStoppedJobGoesBackThoughEveryProcessIsKilledOnTrial(t *testing.T) {
	t.Parallel()
	s := startLedger(t, "--backend", "pebble", "--retain", "1")
	s.upgrade()
	s.Must("stop", "ledger")
	var p preview
	s.decode(&p, "rollback", "ledger", "--dry-run")

	var rollback *cluster.Command
	s.books.CatchAfter(ledger.InCheckpoint, func() { rollback = s.Begin("rollback", "ledger", "--yes") })
	if job := s.Status("ledger"); job.Operation != "rollback on trial" {
		t.Fatalf("the operation is %q", job.Operation)
	}
	s.reboot()
	if r := rollback.Result(); r.Code != 0 {
		t.Fatal(r)
	}
	// The next attempt restores files that the first version wrote, after the collector has had its turn.
	s.AwaitCheckpoints("ledger", 2)
	s.reboot()
	s.finish(p.FirstAttempt)
}

func TestKafkaGetsTheStretchOnceMore(t *testing.T) {
	t.Parallel()
	k, c := kafkatest.StartFake(t), cluster.Start(t, cluster.Options{TaskManagers: 1})
	in, out, binary := k.Topic(1), k.Topic(1), cluster.Binary(t, "e2e/jobs/kafkasums")
	var want []string
	entry := func(cents int) string { return fmt.Sprintf(`{"Account":"ann","Cents":%d}`, cents) }
	expect := func(balances ...int) {
		t.Helper()
		for _, cents := range balances {
			want = append(want, entry(cents))
		}
		cluster.Eventually(t, "the balances", func() bool { return len(k.Values(out)) >= len(want) })
		if got := k.Values(out); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
	c.Must("submit", binary, "--checkpoint-interval", "200ms", "--", "--brokers", strings.Join(k.Brokers, ","), "--in", in, "--out", out)
	k.ProduceValues(in, entry(1))
	expect(1)
	c.Must("upgrade", "kafkasums", binary)
	k.ProduceValues(in, entry(10), entry(100))
	expect(11, 111)
	c.Must("rollback", "kafkasums", "--yes")
	k.ProduceValues(in, entry(1000))
	expect(11, 111, 1111)
	c.Must("stop", "kafkasums")
	expect()
}
