package describe

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
)

func TestTheAgeOfAnUpgradeIsNotThatOfItsCheckpoint(t *testing.T) {
	at := func(day, hour, second int) *timestamppb.Timestamp {
		return timestamppb.New(time.Date(2027, 1, day, hour, 0, second, 0, time.UTC))
	}
	point := &weirpb.RollbackPoint{Checkpoint: &weirpb.Completed{Triggered: at(1, 3, 0)}, Change: "upgrade", Expires: at(2, 9, 0)}
	got := Facts(&weirpb.JobStatus{Now: at(1, 9, 5), RollbackPoints: []*weirpb.RollbackPoint{point}})
	if want := []Fact{{"Rollback", "to before the upgrade of 5s ago, until " + UTC(point.Expires)}}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
