package jobmanager

import (
	"fmt"
	"testing"

	"google.golang.org/grpc/codes"

	weirpb "github.com/weirstream/weir/api/proto"
)

func TestARangeLastsUntilAPlainNumberIsGiven(t *testing.T) {
	s := newSite(t)
	n := s.startLeader()
	n.addTaskManager()
	expect := func(want string) {
		t.Helper()
		job := n.awaitState(weirpb.JobState_RUNNING)
		if got := fmt.Sprintf("%d in %d..%d", job.Parallelism, job.Autoscale.GetMin(), job.Autoscale.GetMax()); got != want {
			t.Fatalf("the parallelism is %s, want %s", got, want)
		}
	}
	rescale := func(least, most uint32) error {
		_, err := n.Rescale(t.Context(), &weirpb.RescaleRequest{Name: "job", Parallelism: least, MaxParallelism: most})
		return err
	}
	upgrade := func(least, most uint32) weirpb.UpgradeResponse_Action {
		request := n.request("job")
		request.Parallelism, request.MaxParallelism = least, most
		return must(n.Upgrade(t.Context(), &weirpb.UpgradeRequest{Job: request, Install: true})).Action
	}

	upgrade(1, 16)
	expect("1 in 1..16")
	must(0, rescale(2, 8))
	expect("2 in 2..8")
	n.expectRefusal(rescale(3, 8), codes.FailedPrecondition, "lack of slots")
	n.expectRefusal(rescale(2, 513), codes.InvalidArgument, "from 1 to 512")
	n.expectRefusal(rescale(8, 2), codes.InvalidArgument, "8..2")
	n.expectRefusal(rescale(0, 2), codes.InvalidArgument, "from 1 to 512")

	if upgrade(2, 8) != weirpb.UpgradeResponse_UNCHANGED || upgrade(0, 0) != weirpb.UpgradeResponse_UNCHANGED {
		t.Error("the same range, or none, counts as a change")
	}
	upgrade(1, 4)
	expect("2 in 1..4")
	upgrade(2, 0)
	expect("2 in 0..0")
	must(0, rescale(1, 2))
	expect("2 in 1..2")
	must(0, rescale(1, 0))
	expect("1 in 0..0")
}
