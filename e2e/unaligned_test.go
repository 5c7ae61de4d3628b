package e2e

import (
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/e2e/branches"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
)

func TestUnalignedCheckpointRestoresAtAnotherParallelism(t *testing.T) {
	t.Parallel()
	dir, books := t.TempDir(), ledger.New(t)
	c := cluster.Start(t, cluster.Options{TaskManagers: 2, Slots: 2, JobManagerFlags: []string{"--storage", "file://" + dir}})
	c.Must(books.Args("submit", branches.Binary(t), "-p", "2", "--checkpoint-interval", "100ms")...)
	awaitOutput(t, c, books, "branches")

	// The second round's checkpoint is taken while the first one's records are being replayed.
	speedUp := branches.SlowDown(t, books)
	for _, parallelism := range []string{"3", "1"} {
		c.AwaitCheckpoints("branches", 1)
		c.Await("branches", "an unaligned checkpoint", func(job *weirpb.JobStatus) bool { return branches.InFlight(storage.Dir(dir), job) > 0 })
		c.Must("cancel", "branches")
		if branches.InFlight(storage.Dir(dir), c.Status("branches")) == 0 {
			t.Fatal("the last checkpoint holds no records in flight")
		}
		c.Must("rescale", "branches", parallelism)
		c.Must("resume", "branches")
	}
	speedUp()
	books.End()
	c.Must("wait", "branches")
	branches.Check(t, books)
}
