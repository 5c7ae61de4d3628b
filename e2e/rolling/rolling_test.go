//go:build connectors

package rolling

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	pq "github.com/parquet-go/parquet-go"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/internal/s3test"
)

// site is a cluster that runs the job "hours".
type site struct {
	*testing.T
	*cluster.Cluster
	input  *os.File
	fed    int64
	stores []storage.Storage
}

func TestRollingOnDiskAndS3IsExactThroughKillsARescaleAStopAndADrain(t *testing.T) {
	bucket, disk := s3test.New(t), t.TempDir()
	s := &site{T: t, Cluster: cluster.Start(t, cluster.Options{TaskManagers: 2, Slots: 2, Env: bucket.Env})}
	var err error
	s.input, err = os.Create(filepath.Join(t.TempDir(), "input"))
	s.must(err)
	defer s.input.Close()
	for _, location := range []string{"file://" + disk, bucket.Use(t)} {
		store, err := storage.Open(location)
		s.must(err)
		s.stores = append(s.stores, store)
	}
	binary := cluster.Binary(t, "e2e/jobs/hours")
	submit := func(flags ...string) {
		s.Must(slices.Concat([]string{"submit", binary, "-p", "2", "--checkpoint-interval", "100ms"}, flags,
			[]string{"--", "--input", s.input.Name(), "--disk", disk, "--bucket", bucket.URL})...)
	}
	s.upgradeRollBackAndDiscard(binary)
	submit()

	t.Log("checkpoints publish nothing of an hour that is not over")
	s.feed()
	s.awaitOpenFiles()
	if out := s.read(s.stores[0], "parquet"); len(out.numbers) > 0 {
		t.Fatalf("%d rows are published", len(out.numbers))
	}
	t.Log("a canceled job keeps its open files")
	s.Must("cancel", "hours")
	s.Cluster.Run("delete", "hours").Refused(t, 1, "weir resume hours")
	s.Must("resume", "hours")
	for range 2 {
		t.Log("kill -9 the workers")
		s.feed()
		job := s.awaitOpenFiles()
		for _, worker := range job.Workers {
			_ = syscall.Kill(int(worker.Pid), syscall.SIGKILL) // One may have ended with the other.
		}
		s.AwaitRecovery("hours", job.Attempt)
	}
	cluster.Eventually(t, "the first hour to be marked", func() bool { return s.check().marks == 1 })

	s.feed()
	s.Must("rescale", "hours", "3")
	s.feed()
	s.awaitOpenFiles()
	savepoint := s.Must("stop", "hours", "--to", t.TempDir())
	s.check()

	t.Log("go on from the savepoint, and drain")
	submit("--from", savepoint)
	cluster.Eventually(t, "all rows to be published", func() bool {
		s.Must("savepoint", "hours", "--to", t.TempDir())
		return s.check().rows == s.fed
	})
	s.Must("stop", "hours", "--drain", "--to", t.TempDir())
	if got := s.check(); got.rows != s.fed || got.marks != 3 {
		t.Fatalf("the output has %+v, and should have %d rows and 3 marks", got, s.fed)
	}
}

// upgradeRollBackAndDiscard runs a job of its own, which has open files at its upgrade and when it is deleted.
func (s *site) upgradeRollBackAndDiscard(binary string) {
	dir := s.TempDir()
	input, err := os.Create(dir + "/input")
	s.must(err)
	defer input.Close()
	drafts := func() int {
		names, _ := filepath.Glob(dir + "/a/parquet/.*.draft")
		return len(names)
	}
	openFile := func() {
		cluster.Eventually(s, "no file to be open", func() bool { return drafts() == 0 })
		_, err := input.WriteString("{\"N\": 1}\n")
		s.must(err)
		cluster.Eventually(s, "an open file", func() bool { return drafts() > 0 })
		s.AwaitCheckpoints("scrap", 2)
	}
	s.Must("submit", binary, "--name", "scrap", "-p", "1", "--checkpoint-interval", "100ms", "--", "--input", input.Name(), "--disk", dir+"/a", "--bucket", dir+"/b")
	openFile()
	s.Must("upgrade", "scrap", binary)
	s.Must("rollback", "scrap", "--yes")
	openFile()
	s.Must("cancel", "scrap")
	s.Cluster.Run("delete", "scrap").Refused(s.T, 1, "--discard-output")
	s.Must("delete", "scrap", "--discard-output")
	cluster.Eventually(s, "the open file to be removed", func() bool { return drafts() == 0 })
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// feed adds 25 minutes of rows.
func (s *site) feed() {
	var text bytes.Buffer
	for range 1500 {
		fmt.Fprintf(&text, "{\"N\": %d}\n", s.fed)
		s.fed++
	}
	_, err := text.WriteTo(s.input)
	s.must(err)
}

// awaitOpenFiles waits until a checkpoint has saved a piece of a Parquet file, unless all rows are published already.
func (s *site) awaitOpenFiles() *weirpb.JobStatus {
	cluster.Eventually(s, "an open file", func() bool {
		return s.read(s.stores[1], "parquet").pieces > 0 || s.check().rows == s.fed
	})
	return s.AwaitCheckpoints("hours", 1)
}

type progress struct{ rows, marks int64 }

// check fails the test if any sink has a row twice, or has marked an hour that lacks one. It returns the progress of the slowest.
func (s *site) check() progress {
	s.Helper()
	least := progress{s.fed, s.fed}
	for _, store := range s.stores {
		for _, format := range []string{"parquet", "json"} {
			out := s.read(store, format)
			for _, hour := range out.marked {
				for n := hour; n < min(hour+3600, s.fed); n++ {
					if !out.numbers[n] {
						s.Fatalf("the %s of hour %d is marked, and lacks row %d", format, hour/3600, n)
					}
				}
			}
			least = progress{min(least.rows, int64(len(out.numbers))), min(least.marks, int64(len(out.marked)))}
		}
	}
	return least
}

// output is what one sink has written. marked has the first second of each hour that is marked.
type output struct {
	numbers map[int64]bool
	marked  []int64
	pieces  int
}

func (s *site) read(store storage.Storage, format string) output {
	s.Helper()
	out := output{numbers: map[int64]bool{}}
	// A listing is no snapshot, so the marks come from one and the files from the next.
	for _, wantsMarks := range []bool{true, false} {
		objects, err := store.List(s.Context(), format+"/")
		s.must(err)
		for _, object := range objects {
			folder, name := path.Split(object.Name)
			hour, _ := time.Parse("2006-01-02T15", path.Base(folder))
			switch {
			case wantsMarks && name == "_SUCCESS":
				out.marked = append(out.marked, hour.Unix())
			case wantsMarks, name == "_SUCCESS":
			case strings.Contains(name, ".draft"):
				out.pieces++
			case name[0] != '.':
				for _, r := range s.rowsOf(store, object.Name) {
					if out.numbers[r.N] || r.N >= s.fed || r.N-r.N%3600 != hour.Unix() {
						s.Fatalf("row %d of %s is repeated or out of place", r.N, object.Name)
					}
					out.numbers[r.N] = true
				}
			}
		}
	}
	return out
}

type row struct{ N int64 }

// rowsOf reads a file with the libraries alone.
func (s *site) rowsOf(store storage.Storage, name string) (rows []row) {
	body, err := store.Get(s.Context(), name)
	s.must(err)
	defer body.Close()
	contents, err := io.ReadAll(body)
	s.must(err)
	if path.Ext(name) == ".parquet" {
		rows, err = pq.Read[row](bytes.NewReader(contents), int64(len(contents)))
		s.must(err)
		return rows
	}
	text, err := gzip.NewReader(bytes.NewReader(contents))
	s.must(err)
	for lines := json.NewDecoder(text); ; {
		var r row
		err := lines.Decode(&r)
		if err == io.EOF {
			return rows
		}
		s.must(err)
		rows = append(rows, r)
	}
}
