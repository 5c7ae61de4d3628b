package jobmanager

import (
	"slices"
	"testing"

	"google.golang.org/grpc/codes"

	weirpb "github.com/weirstream/weir/api/proto"
)

func (n *node) submitAt(parallelism uint32) (*weirpb.JobStatus, error) {
	request := n.request("job")
	request.Parallelism = parallelism
	return n.Submit(n.Context(), request)
}

func TestWorkersWithOneAddressAreNeverDeployed(t *testing.T) {
	s := newSite(t)
	n := s.startLeader()
	a := n.addMachine(machine{id: "a", address: "127.0.0.1:6200"})
	n.addMachine(machine{id: "b", address: "127.0.0.1:6200"})
	_, err := n.submitAt(2)
	s.expectRefusal(err, codes.FailedPrecondition, "--host")
	if d := a.latestDeploy(); d != nil {
		t.Errorf("deployed %v", d)
	}
}

func TestATwinOfALiveTaskManagerIsRefused(t *testing.T) {
	s := newSite(t)
	n := s.startJob()
	_, err := n.register(t.Context(), machine{id: "fake", instance: 1})
	if err == nil {
		t.Fatal("the twin took its place")
	}
	s.expectRefusal(err, codes.FailedPrecondition, "--data")
	if job := n.awaitCheckpoints("job", 2); job.Attempt != 1 {
		t.Errorf("the job was disturbed: %v", job)
	}
}

func TestARestartedTaskManagerFollowsItsSilentSelf(t *testing.T) {
	n := newSite(t).startLeader()
	for _, instance := range []uint64{1, 1, 2} {
		if _, err := n.register(t.Context(), machine{id: "a", instance: instance}); err != nil {
			t.Errorf("instance %d: %v", instance, err)
		}
	}
}

func TestAJobAvoidsAFlawedMachine(t *testing.T) {
	for _, kind := range []weirpb.Failure_Kind{weirpb.Failure_FATAL, weirpb.Failure_RETRYABLE} {
		t.Run(kind.String(), func(t *testing.T) {
			n := newSite(t).startLeader()
			n.addMachine(machine{id: "a", flaw: &weirpb.Failure{Kind: kind, Message: "flawed", Host: true}})
			n.addMachine(machine{id: "b"})
			job, err := n.submitAt(2)
			if err != nil || job.CheckpointsCompleted == 0 || job.FailuresTotal != 1 || !slices.Equal(job.Taskmanagers, []string{"b"}) {
				t.Errorf("got %v, %v", job, err)
			}
		})
	}
}

func TestANewJobThatNeedsAFlawedMachineIsRefused(t *testing.T) {
	s := newSite(t)
	n := s.startLeader()
	n.addMachine(machine{id: "a", flaw: &weirpb.Failure{Kind: weirpb.Failure_FATAL, Message: "no mount", Host: true}})
	n.addMachine(machine{id: "b"})
	_, err := n.submitAt(3)
	s.expectRefusal(err, codes.FailedPrecondition, "no mount")
}
