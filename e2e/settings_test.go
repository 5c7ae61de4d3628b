package e2e

import (
	"path/filepath"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
)

type settings struct {
	parallelism uint32
	backend     weirpb.Backend
	interval    time.Duration
}

func TestSettingsComeFromTheSnapshot(t *testing.T) {
	t.Parallel()
	storage := t.TempDir()
	options := cluster.Options{TaskManagers: 1, Slots: 3, JobManagerFlags: []string{"--storage", "file://" + storage}}
	lost, books := cluster.Start(t, options), ledger.New(t)
	lost.Must(books.Args("submit", ledger1(t), "-p", "3", "--backend", "pebble", "--checkpoint-interval", "150ms")...)
	savepoint := lost.Must("savepoint", "ledger")
	lost.Must("cancel", "ledger")
	lost.JobManagers[0].Kill()

	kept, err := filepath.Abs("testdata/kept/format-1")
	check(t, err)
	const heap, pebble = weirpb.Backend_HEAP, weirpb.Backend_PEBBLE
	options.Slots = 2
	c := cluster.Start(t, options)
	for _, test := range []struct {
		flags []string
		want  settings
	}{
		{[]string{"--from", "file://" + filepath.Join(storage, "ledger")}, settings{3, pebble, 150 * time.Millisecond}},
		{[]string{"--from", savepoint}, settings{3, pebble, 150 * time.Millisecond}},
		{[]string{"--from", savepoint, "-p", "1", "--backend", "heap"}, settings{1, heap, 150 * time.Millisecond}},
		// The first release stored only the parallelism, and its checkpoints show the backend.
		{[]string{"--from", kept + "/pebble-checkpoint"}, settings{2, pebble, 5 * time.Second}},
		{[]string{"--from", kept + "/savepoint", "--checkpoint-interval", "1s"}, settings{2, heap, time.Second}},
	} {
		c.Must(books.Args(append([]string{"submit", ledger1(t)}, test.flags...)...)...)
		job := c.Status("ledger")
		if got := (settings{job.Parallelism, job.Backend, job.CheckpointInterval.AsDuration()}); got != test.want {
			t.Errorf("%v gives %+v, want %+v", test.flags, got, test.want)
		}
		if job.State != weirpb.JobState_RUNNING || job.Degraded != (test.want.parallelism > 2) {
			t.Errorf("on two slots, %v leaves the job %v, and degraded is %v", test.flags, job.State, job.Degraded)
		}
		c.Must("cancel", "ledger")
	}

	// A private cluster makes as many slots as the snapshot needs.
	books = ledger.New(t)
	books.EndAt(2 * keptEvents)
	c.Must(books.Args("run", ledger1(t), "--from", kept+"/savepoint")...)
	books.Compare(func(line *ledger.Line) bool { return line.Kind != "event" || line.ID >= keptEvents })
}
