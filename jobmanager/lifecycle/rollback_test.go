package lifecycle

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
)

func TestFormerVersionsAreBounded(t *testing.T) {
	for argument, want := range map[int]int{10: maxFormerVersions, 60 << 10: 2} {
		r := &weirpb.JobRecord{Spec: &weirpb.JobSpec{
			Program: &weirpb.Program{Args: []string{strings.Repeat("x", argument)}},
			Plan:    &weirpb.Plan{Name: strings.Repeat("x", maxPlanSize)},
		}}
		for id := range uint64(50) {
			r.Retained = []*weirpb.Completed{{Barrier: &weirpb.Barrier{Checkpoint: id + 1}}}
			keepForRollback(r, "upgrade", r.Spec, time.Now())
		}
		kept := r.FormerVersions
		if len(kept) != want || idOf(kept[want-1].Point.Checkpoint) != 50 || proto.Size(&weirpb.JobRecord{FormerVersions: kept}) > maxFormerBytes {
			t.Errorf("with an argument of %d bytes, %d versions are kept", argument, len(kept))
		}
	}
}
