package lifecycle

import (
	"slices"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
)

func TestALongRestartLoopKeepsItsFirstError(t *testing.T) {
	r, now := &weirpb.JobRecord{}, time.Unix(0, 0)
	for r.Attempt = 1; r.Attempt <= 30; r.Attempt++ {
		if r.Attempt == 5 {
			r.Setbacks = 0 // As a checkpoint does.
		}
		addFailure(r, newIncident(now, "", &weirpb.Failure{Kind: weirpb.Failure_RETRYABLE}), now)
	}
	var kept []uint32
	for _, incident := range r.Failures {
		kept = append(kept, incident.Attempt)
	}
	if want := []uint32{5, 22, 23, 24, 25, 26, 27, 28, 29, 30}; !slices.Equal(kept, want) {
		t.Errorf("kept the failures of the attempts %v, want %v", kept, want)
	}
}
