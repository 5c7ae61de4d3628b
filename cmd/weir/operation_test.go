package main

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
)

func TestOnlySlowWaitsAreShown(t *testing.T) {
	var out strings.Builder
	w := &waits{screen: &screen{out: &out}, last: &weirpb.JobStatus{}}
	for second := range 14 {
		job := &weirpb.JobStatus{Name: "orders", Now: timestamppb.New(time.Unix(int64(second), 0)), Operation: "upgrade"}
		switch second {
		case 0:
			job.OperationWait = &weirpb.OperationWait{What: "the new workers to start"}
		case 13:
			job.FailuresTotal, job.Failures = 1, []*weirpb.Incident{{Attempt: 1, Failure: &weirpb.Failure{Message: "it waited"}}}
		default:
			job.Troubles = []string{"commit: refused"}
			job.OperationWait = &weirpb.OperationWait{What: "a commit", Then: "it switches", Left: durationpb.New(time.Duration(13-second) * time.Second)}
		}
		w.show(job)
	}
	want := `orders: the upgrade waits for a commit; after 11s more with no headway, it switches
orders: retrying commit: refused
orders: the upgrade waits for a commit; after 1s more with no headway, it switches
orders: attempt 1 ended: it waited
`
	if out.String() != want {
		t.Errorf("got:\n%swant:\n%s", &out, want)
	}
}
