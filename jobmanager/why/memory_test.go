package why

import (
	"strings"
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
)

func TestAWorkerPastItsShareOfMemoryIsWarnedOf(t *testing.T) {
	excess := &weirpb.MemoryExcess{Used: 300 << 20, Share: 100 << 20, HostUsed: 340 << 20, HostLimit: 900 << 20}
	answer := Explain(&weirpb.JobStatus{
		Name: "j", State: weirpb.JobState_RUNNING, Backend: weirpb.Backend_HEAP, Plan: &weirpb.Plan{},
		Workers: []*weirpb.WorkerStatus{{Taskmanager: "a", Stats: &weirpb.Stats{}}, {Taskmanager: "b", Stats: &weirpb.Stats{MemoryExcess: excess}}},
	})
	if f := answer.Findings; len(f) != 1 || f[0].Cause != Memory || !strings.Contains(f[0].Text, "on b has 300 MiB") || !strings.Contains(f[0].Advice, "--backend pebble") {
		t.Errorf("got %+v", answer)
	}
}
