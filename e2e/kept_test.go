package e2e

import (
	"crypto/sha256"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
	"github.com/weirstream/weir/snapshot"
)

// Each folder of testdata/kept holds snapshots of the ledger after this many events.
const keptEvents = 1200

var keep = flag.String("keep", "", "add snapshots of this version to testdata/kept, in a new folder of this `name`")

// TestKeptSnapshotsRestore must pass in every later version. Add to its data, and never change any.
func TestKeptSnapshotsRestore(t *testing.T) {
	t.Parallel()
	kept, err := filepath.Glob("testdata/kept/*/*")
	if err != nil || len(kept) < 3 {
		t.Fatalf("found only %v, %v", kept, err)
	}
	c := cluster.Start(t, cluster.Options{TaskManagers: 1, Slots: 3})
	for _, path := range kept {
		from, err := filepath.Abs(path)
		check(t, err)
		for _, backend := range []string{"heap", "pebble"} {
			t.Logf("%s on %s", path, backend)
			books := ledger.New(t)
			books.EndAt(2 * keptEvents)
			c.Must(books.Args("submit", ledger1(t), "--from", from, "-p", "3", "--backend", backend, "--wait")...)
			books.Compare(func(line *ledger.Line) bool { return line.Kind != "event" || line.ID >= keptEvents })
		}
	}
}

func TestKeepSnapshots(t *testing.T) {
	if *keep == "" {
		t.Skip("adds test data when run with -keep")
	}
	folder := filepath.Join("testdata", "kept", *keep)
	check(t, os.Mkdir(folder, 0o777))
	for _, backend := range []string{"heap", "pebble"} {
		c, books := cluster.Start(t, cluster.Options{TaskManagers: 2}), ledger.New(t)
		books.Burst, books.Rate = keptEvents, 0
		c.Must(books.Args("submit", ledger1(t), "-p", "2", "--backend", backend, "--checkpoint-interval", "100ms")...)
		c.Await("ledger", "all output", func(*weirpb.JobStatus) bool { return len(books.Lines()) == keptEvents })
		if backend == "pebble" {
			check(t, os.CopyFS(filepath.Join(folder, "savepoint"), os.DirFS(c.Must("savepoint", "ledger", "--to", "savepoints"))))
		}
		// By then no checkpoint names output, whose folder will be gone.
		c.AwaitCheckpoints("ledger", 5)
		c.Must("cancel", "ledger")
		keepCheckpoint(t, c, filepath.Join(folder, backend+"-checkpoint"))
	}
}

func TestDamagedSnapshotsAreRefusedByFile(t *testing.T) {
	t.Parallel()
	c, books := cluster.Start(t, cluster.Options{TaskManagers: 1}), ledger.New(t)
	sound := os.DirFS("testdata/kept/format-1/savepoint")
	var names []string
	check(t, fs.WalkDir(sound, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	damages := []func([]byte) []byte{
		func(data []byte) []byte { data[len(data)/2] ^= 1; return data },
		func(data []byte) []byte { return data[:len(data)-1] },
		nil, // The file is missing.
	}
	refuse := func(name string, damage func([]byte) []byte, scheme string, phrases ...string) {
		t.Helper()
		dir := t.TempDir()
		check(t, os.CopyFS(dir, sound))
		data, err := fs.ReadFile(sound, name)
		check(t, err)
		check(t, os.Remove(filepath.Join(dir, name)))
		if damage != nil {
			writeFile(t, filepath.Join(dir, name), string(damage(data)))
		}
		c.Run(books.Args("submit", ledger1(t), "--from", scheme+dir)...).Refused(t, 1, append(phrases, name)...)
	}
	for i, name := range names {
		// The command finds the damage in a local folder, and the cluster in a URL.
		refuse(name, damages[i%3], "")
		refuse(name, damages[(i+1)%3], "file://")
	}
	refuse("completed", nil, "", "unfinished")
	refuse("completed", fromALaterRelease, "", "newer")
	if jobs := c.Must("jobs"); strings.Contains(jobs, "ledger") || len(books.Lines()) > 0 {
		t.Errorf("a job ran from a damaged snapshot:\n%s", jobs)
	}
}

// fromALaterRelease raises the version in a mark, and mends its checksum.
func fromALaterRelease(mark []byte) []byte {
	mark = mark[:len(mark)-sha256.Size]
	mark[len("WEIRDONE")+3]++
	sum := sha256.Sum256(mark)
	return append(mark, sum[:]...)
}

func keepCheckpoint(t *testing.T, c *cluster.Cluster, dir string) {
	from, manifest, err := c.Client.LastCheckpoint(t.Context(), "ledger")
	check(t, err)
	check(t, snapshot.Copy(t.Context(), from, manifest, storage.Dir(dir)))
}
