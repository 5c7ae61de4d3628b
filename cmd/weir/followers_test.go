package main

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
)

func TestAnOperationShowsItsFollowers(t *testing.T) {
	var out strings.Builder
	w := &waits{screen: &screen{out: &out}, last: &weirpb.JobStatus{}}
	job := func(second int64) *weirpb.JobStatus {
		return &weirpb.JobStatus{Name: "orders", Operation: "rescale", Now: timestamppb.New(time.Unix(second, 0))}
	}
	for second := range int64(3) {
		loading := job(second)
		loading.OperationWait = &weirpb.OperationWait{What: "its followers to catch up"}
		loading.Followers = &weirpb.FollowerStatus{TotalBytes: 2 << 30, DoneBytes: 1 << 30, Left: durationpb.New(8 * time.Second)}
		w.show(loading)
	}
	for second := range int64(2) {
		stopped := job(3 + second)
		stopped.StoppedFirst = &weirpb.Incident{Failure: &weirpb.Failure{Message: "the followers gave up"}}
		w.show(stopped)
	}
	want := "orders: the rescale waits for its followers to catch up (" + size(1<<30) + " of " + size(2<<30) + " loaded, about 8s left)\n" +
		"orders: it stops first and then restores its state, because the followers gave up\n"
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}
