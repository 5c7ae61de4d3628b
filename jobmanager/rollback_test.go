package jobmanager

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
)

func TestRollbackKeepsItsBinaryAndTakesEffectOnce(t *testing.T) {
	s := newSite(t)
	n := s.startLeader()
	taskmanager := n.addTaskManager()
	n.submitFrom("job", "")
	old := s.binaries()
	upgrade := n.request("job", "state=b")
	upgrade.DropState = []string{"op/a"}
	upgrade.Program.Binary = must(checkpoint.WriteObject(t.Context(), s.storage, upgrade.Program.Binary.Name, []byte("new code")))
	must(n.Upgrade(t.Context(), &weirpb.UpgradeRequest{Job: upgrade}))
	n.release(upgrade)
	point := n.awaitCheckpoints("job", 4).RollbackPoints[0].Checkpoint

	request := &weirpb.RollbackRequest{Id: newID(), Name: "job", Checkpoint: 1_000_000}
	_, err := n.Rollback(t.Context(), request)
	s.expectRefusal(err, codes.FailedPrecondition, "does not keep checkpoint 1000000")
	request.Checkpoint = 0
	must(checkpoint.WriteObject(t.Context(), s.storage, systemFolder+old[0], []byte("junk")))
	_, err = n.Rollback(t.Context(), request)
	s.expectRefusal(err, codes.FailedPrecondition, "stays as it is")
	must(checkpoint.WriteObject(t.Context(), s.storage, systemFolder+old[0], []byte("code")))

	must(n.Rollback(t.Context(), request))
	starts := taskmanager.rollbacks()
	for _, from := range starts {
		if from.Manifest.Name != point.Manifest.Name || !from.Committed {
			t.Errorf("the job starts from %v, want %v", from, point)
		}
	}
	must(n.Rollback(t.Context(), request))
	if after := taskmanager.rollbacks(); len(starts) == 0 || len(after) != len(starts) {
		t.Errorf("the job went back %d times, and %d after the request was repeated", len(starts), len(after))
	}
	if job := n.job("job"); job.Plan.Operators[0].States[0].Name != "a" || len(job.RollbackPoints) != 0 {
		t.Errorf("after the rollback: %v", job)
	}
	s.await("the new binary to go", func() bool { return slices.Equal(s.binaries(), old) })
}

func TestAFailedScheduledSavepointLeavesNothingAndIsReported(t *testing.T) {
	s := newSite(t)
	n := s.startLeader()
	n.addTaskManager()
	s.faults.set(func(call, name string) error {
		if call == "put" && strings.HasSuffix(name, "-scheduled/completed") {
			return errors.New("the disk is full")
		}
		return nil
	})
	request := n.request("job", "state=a")
	request.Retention = &weirpb.Retention{SavepointEvery: durationpb.New(time.Second)}
	must(n.Submit(t.Context(), request))
	s.await("a savepoint to begin", func() bool { return len(s.files("job/"+savepointsFolder)) > 0 })
	users := must(n.Savepoint(t.Context(), &weirpb.SavepointRequest{Id: newID(), Name: "job"}))
	n.awaitJob("job", "the trouble", func(job *weirpb.JobStatus) bool {
		return slices.ContainsFunc(job.Troubles, func(text string) bool { return strings.Contains(text, "scheduled savepoint: ") })
	})
	must(n.Cancel(t.Context(), &weirpb.JobRequest{Name: "job"}))
	s.await("its files to go", func() bool {
		return !slices.ContainsFunc(s.files("job/"+savepointsFolder), func(name string) bool { return strings.Contains(name, "-scheduled") })
	})
	if listed := must(n.ListSavepoints(t.Context(), &weirpb.JobRequest{Name: "job"})).Savepoints; len(listed) != 1 || listed[0].Location != users.Url {
		t.Errorf("the list is %v", listed)
	}
}

func TestRetentionThatIsRefused(t *testing.T) {
	for words, asked := range map[string]*weirpb.Retention{
		"from 1 to 100":           {Checkpoints: 101},
		"at least 1s":             {SavepointEvery: durationpb.New(-time.Hour)},
		"needs --savepoint-every": {Savepoints: 2},
	} {
		if _, err := retentionOf(asked, nil); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%v gives %v", asked, err)
		}
	}
}

func TestADamagedFormerVersionIsDroppedAndCollectionGoesOn(t *testing.T) {
	s := newSite(t)
	n := s.startLeader()
	n.addTaskManager()
	n.submitFrom("job", "")
	must(n.Upgrade(t.Context(), &weirpb.UpgradeRequest{Job: n.request("job", "state=a", "again")}))
	job := n.awaitCheckpoints("job", 4)
	must(n.Cancel(t.Context(), &weirpb.JobRequest{Name: "job"}))
	must(0, n.stop()) // This leader knows what the manifest lists.

	manifest := job.RollbackPoints[0].Checkpoint.Manifest.Name
	must(checkpoint.WriteObject(t.Context(), s.storage, job.Folder+"/"+manifest, []byte("rot")))
	n = s.startLeader()
	s.await("the version to be collected", func() bool { return !slices.Contains(s.files(job.Folder), manifest) })
	if points := n.job("job").RollbackPoints; len(points) != 0 || s.logged.FilterMessageSnippet("kept for a rollback is damaged").Len() == 0 {
		t.Errorf("the job keeps %v, or the log does not say why not", points)
	}
}
