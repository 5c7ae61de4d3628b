//go:build operations

package edits

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/colblk"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
)

const (
	user   = "ann@example.com"
	secret = "4111-1111-1111-1111"
)

// tableText returns the keys and values of a Pebble table, decompressed. It returns nil for any other file.
func tableText(t *testing.T, data []byte) (text []byte) {
	if !bytes.HasSuffix(data, []byte("🪳🪳")) { // Pebble's magic number
		return nil
	}
	comparer := *pebble.DefaultComparer
	comparer.Name = "weir.entries.v1"
	r, err := sstable.NewMemReader(data, sstable.ReaderOptions{Comparer: &comparer, KeySchemas: sstable.MakeKeySchemas(new(colblk.DefaultKeySchema(&comparer, 16)))})
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	entries, err := r.NewIter(sstable.NoTransforms, nil, nil, sstable.AssertNoBlobHandles)
	if err != nil {
		t.Fatal(err)
	}
	defer entries.Close()
	for kv := entries.First(); kv != nil; kv = entries.Next() {
		value, _, err := kv.Value(nil)
		if err != nil {
			t.Fatal(err)
		}
		text = append(append(text, kv.K.UserKey...), value...)
	}
	return text
}

// search returns the files under dir that hold the user or the secret. The name of a table that does ends in " (table)".
func search(t *testing.T, dir string) (found []string) {
	holds := func(data []byte) bool {
		return bytes.Contains(data, []byte(user)) || bytes.Contains(data, []byte(secret))
	}
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		data, _ := os.ReadFile(path) // A folder, or a file that the job has deleted meanwhile, holds nothing.
		if holds(tableText(t, data)) {
			found = append(found, path+" (table)")
		} else if holds(data) {
			found = append(found, path)
		}
		return nil
	})
	return found
}

func TestAnErasedKeyIsNowhere(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"heap", "pebble"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			c, dir := cluster.Start(t, cluster.Options{TaskManagers: 3, Slots: 2}), t.TempDir()
			in := filepath.Join(dir, "in")
			var deposits strings.Builder
			for i := range 500 {
				fmt.Fprintf(&deposits, `{"User":"user-%d","Secret":"other-%d"}`+"\n", i, i)
			}
			arrive(t, in, "1.jsonl", deposits.String()+fmt.Sprintf(`{"User":%q,"Secret":%q}`+"\n", user, secret))
			c.Must("submit", cluster.Binary(t, "e2e/jobs/vault"), "-p", "2", "--standby", "--backend", backend, "--checkpoint-interval", "100ms", "--", "--input", in)
			awaitState(t, c, "vault", "keep/last", user, secret)
			awaitState(t, c, "vault", "keep/table", user, secret)
			// The value is now only in older files, and an edit keeps a checkpoint for a rollback.
			arrive(t, in, "2.jsonl", fmt.Sprintf(`{"User":%q,"Secret":%q,"Clear":true}`+"\n"+`{"User":"last","Secret":"end"}`+"\n", user, secret))
			awaitState(t, c, "vault", "keep/table", "last", "end")
			cluster.Eventually(t, "all deposits to be kept", func() bool {
				return strings.Count(c.Run("state", "dump", "vault", "hourly/records").Stdout, "\n") == 503 && c.Run("state", "get", "vault", "keep/last", user).Code == 1
			})
			c.Must("state", "set", "vault", "keep/last", "user-1", "changed")
			cluster.Eventually(t, "the standby to store its own copy", func() bool {
				files, _ := filepath.Glob(c.JobManagers[0].DataDir + "/*/vault/*/chk-*/followers-*/*")
				return len(files) > 0
			})
			savepoint := c.Must("savepoint", "vault", "--to", filepath.Join(dir, "saved"))

			var down *cluster.Daemon
			cluster.Eventually(t, "a TaskManager to have the key", func() bool {
				i := slices.IndexFunc(c.TaskManagers, func(d *cluster.Daemon) bool { return len(search(t, filepath.Join(d.DataDir, "copies"))) > 0 })
				down = c.TaskManagers[max(i, 0)]
				return i >= 0
			})
			if backend == "pebble" {
				cluster.Eventually(t, "a mirror to have the key in a table", func() bool {
					return slices.ContainsFunc(search(t, c.Dir), func(f string) bool { return strings.Contains(f, "/mirrors/") && strings.HasSuffix(f, "(table)") })
				})
			}
			attempt := c.AwaitState("vault", weirpb.JobState_RUNNING).Attempt
			down.Kill()
			c.AwaitRecovery("vault", attempt)

			said := c.Must("erase", "vault", user)
			if !strings.Contains(said, savepoint) || !strings.Contains(said, down.ID()+" is down") {
				t.Errorf("erase names neither the savepoint nor the TaskManager that is down:\n%s", said)
			}
			if left := slices.DeleteFunc(search(t, c.Dir), func(f string) bool { return strings.HasPrefix(f, down.DataDir+"/") }); len(left) > 0 {
				t.Errorf("the key is still in %q", left)
			}
			for change := range strings.Lines(c.Must("state", "diff", savepoint, "vault")) {
				if !strings.Contains(change, `"removed"`) || !strings.Contains(change, user) {
					t.Errorf("the erasure has also made the change %s", change)
				}
			}
			down.Start()
			cluster.Eventually(t, "the TaskManager to remove its files", func() bool { return len(search(t, down.DataDir)) == 0 })
			arrive(t, in, "3.jsonl", `{"User":"new","Secret":"later"}`+"\n")
			awaitState(t, c, "vault", "keep/last", "new", "later")
		})
	}
}

func TestAnErasureTakesOnlyTheKeysRecordsInFlight(t *testing.T) {
	t.Parallel()
	// In each round, quick deposits earn the source the credit with which it then queues slow ones. A stall can spoil a round.
	const rounds, quick, slow = 25, 1000, 20
	c, in, vault := cluster.Start(t, cluster.Options{TaskManagers: 1}), filepath.Join(t.TempDir(), "in"), cluster.Binary(t, "e2e/jobs/vault")
	round := strings.Repeat(`{"User":"cy"}`+"\n", quick) +
		strings.Repeat(fmt.Sprintf(`{"User":%q,"Secret":%q,"Slow":true}`+"\n"+`{"User":"bob","Secret":"kept"}`+"\n", user, secret), slow)
	arrive(t, in, "1.jsonl", strings.Repeat(round, rounds))
	c.Must("submit", vault, "-p", "1", "--checkpoint-interval", "100ms", "--", "--input", in, "--delay", "200ms")
	inFlight := func() bool {
		return strings.Contains(c.Run("erase", "vault", user, "--dry-run").Stdout, "keep/@input1")
	}
	for {
		cluster.Eventually(t, "a checkpoint to overtake the deposits", inFlight)
		c.Must("cancel", "vault")
		if inFlight() {
			break
		}
		c.Must("resume", "vault") // A later checkpoint came before the cancel.
	}
	if said := c.Must("erase", "vault", user); !strings.Contains(said, "keep/@input1") {
		t.Errorf("erase does not count the records in flight:\n%s", said)
	}
	if left := search(t, c.Dir); len(left) > 0 {
		t.Errorf("the key is still in %q", left)
	}
	c.Must("upgrade", "vault", vault, "--", "--input", in, "--delay", "1ns")
	cluster.Eventually(t, "all other deposits to be kept", func() bool {
		return strings.Count(c.Run("state", "get", "vault", "keep/all", "bob").Stdout, "kept") == rounds*slow
	})
}
