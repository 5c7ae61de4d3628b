package jobmanager

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
)

func (s *site) binaries() []string {
	return slices.DeleteFunc(s.files(".weir"), func(name string) bool { return !strings.HasSuffix(name, "/"+binaryName) })
}

// release closes a request's transfer, as a command does when it ends.
func (n *node) release(request *weirpb.SubmitRequest) {
	must(n.CloseTransfer(n.Context(), &weirpb.Transfer{Folder: strings.TrimSuffix(request.Program.Binary.Name, "/"+binaryName)}))
}

func (n *node) submitFrom(name, folder string) *weirpb.JobStatus {
	request := n.request(name, "state=a")
	if folder != "" {
		request.From = &weirpb.Location{Folder: folder}
	}
	defer n.release(request)
	return must(n.Submit(n.Context(), request))
}

func (n *node) remove(name string) {
	must(n.Cancel(n.Context(), &weirpb.JobRequest{Name: name}))
	must(n.Delete(n.Context(), &weirpb.JobRequest{Name: name}))
}

func TestFiftyJobsOfOneBinaryShareItUntilTheLastIsDeleted(t *testing.T) {
	s := newSite(t)
	n := s.startLeader()
	var submits sync.WaitGroup
	for i := range 50 {
		submits.Go(func() { n.submitFrom(fmt.Sprint("job", i), "") })
	}
	submits.Wait()
	for i := range 50 {
		if stored := s.binaries(); len(stored) != 1 {
			t.Fatalf("%d jobs have %d binaries", 50-i, len(stored))
		}
		n.remove(fmt.Sprint("job", i))
	}
	s.await("the binary to go", func() bool { return len(s.binaries()) == 0 })
}

func TestAnUpgradeSharesABinaryUnlessItIsDamaged(t *testing.T) {
	s := newSite(t)
	n := s.startLeader()
	n.addTaskManager()
	n.submitFrom("job", "")
	n.submitFrom("other", "")
	shared := s.binaries()
	upgrade := func() {
		request := n.request("job", "state=a")
		must(n.Upgrade(t.Context(), &weirpb.UpgradeRequest{Job: request}))
		n.release(request)
	}
	upgrade()
	if stored := s.binaries(); !slices.Equal(stored, shared) {
		t.Fatalf("storage has %v, want %v", stored, shared)
	}
	must(checkpoint.WriteObject(t.Context(), s.storage, systemFolder+shared[0], []byte("junk")))
	upgrade()
	n.remove("other")
	s.await("only the sound binary to be left", func() bool {
		stored := s.binaries()
		return len(stored) == 1 && stored[0] != shared[0]
	})
}

func (n *node) awaitRuns(jobs ...*weirpb.JobStatus) {
	n.Helper()
	n.await("the other runs to go", func() bool { return len(must(n.server.storedRuns(n.Context(), "job"))) <= len(jobs) })
	n.awaitCheckpoints("job", 3)
	for _, job := range jobs {
		if must(n.server.storedRuns(n.Context(), "job"))[job.Run] == 0 {
			n.Fatalf("the checkpoints of run %s are gone", job.Run)
		}
	}
}

func TestAnEarlierRunStaysOnlyWhileItMayBeNeeded(t *testing.T) {
	s := newSite(t)
	n := s.startLeader()
	n.addTaskManager()
	cancel := func() { must(n.Cancel(t.Context(), &weirpb.JobRequest{Name: "job"})) }
	n.submitFrom("job", "")
	savepoint := must(n.Savepoint(t.Context(), &weirpb.SavepointRequest{Id: newID(), Name: "job", Stop: true})).Folder
	second := n.submitFrom("job", savepoint)
	n.awaitRuns(second)

	t.Log("a run that went past the savepoint holds the only copy of its state")
	cancel()
	third := n.submitFrom("job", savepoint)
	n.awaitRuns(second, third)

	t.Log("a run whose last checkpoint is taken up does not, and neither does one before it")
	cancel()
	fourth := n.submitFrom("job", third.Folder)
	n.awaitRuns(fourth)

	t.Log("another job that has yet to start from a run keeps it")
	cancel()
	waiting := n.request("waiting", "state=a")
	waiting.From, waiting.Parallelism = &weirpb.Location{Folder: fourth.Folder}, 100
	must(n.Submit(t.Context(), waiting))
	fifth := n.submitFrom("job", fourth.Folder)
	n.awaitRuns(fourth, fifth)
	n.remove("waiting")
	n.awaitRuns(fifth)
	if len(s.files(savepoint)) == 0 {
		t.Error("the savepoint is gone")
	}
}

func TestAFailedSavepointLeavesNothing(t *testing.T) {
	s := newSite(t)
	n := s.startJob("state=a")
	var written atomic.Bool
	s.faults.set(func(call, name string) error {
		if call == "put" && strings.Contains(name, savepointsFolder) && strings.HasSuffix(name, "/completed") {
			written.Store(len(s.files("job/"+savepointsFolder)) > 0)
			return errors.New("the disk is full")
		}
		return nil
	})
	if _, err := n.Savepoint(t.Context(), &weirpb.SavepointRequest{Id: newID(), Name: "job"}); err == nil || !written.Load() {
		t.Fatalf("it wrote files: %v, and gave %v", written.Load(), err)
	}
	s.await("its files to go", func() bool { return len(s.files("job/"+savepointsFolder)) == 0 })
}
