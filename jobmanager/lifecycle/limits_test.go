package lifecycle

import (
	"fmt"
	"strings"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
)

func expectRefusal(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want a refusal with %q", err, words)
	}
}

func clusterOfCanceledJobs(n int) *Cluster {
	var records []*weirpb.JobRecord
	for i := range n {
		records = append(records, &weirpb.JobRecord{Name: fmt.Sprint("job-", i), Run: fmt.Sprint(i), State: weirpb.JobState_CANCELED})
	}
	return New(Config{Term: 1, Now: time.Now}, records)
}

func TestAFullClusterTakesNoNewName(t *testing.T) {
	if err := clusterOfCanceledJobs(maxJobs-1).CheckName("new", false); err != nil {
		t.Error(err)
	}
	full := clusterOfCanceledJobs(maxJobs)
	expectRefusal(t, full.CheckName("new", false), "1000 jobs")
	if err := full.CheckName("job-7", true); err != nil {
		t.Errorf("a job from a snapshot cannot take an ended job's name: %v", err)
	}
}

func TestPositionsToSkipAreLimited(t *testing.T) {
	c := clusterOfCanceledJobs(1)
	long, half := strings.Repeat("x", maxSkipBytes), strings.Repeat("x", maxSkipBytes/2)
	expectRefusal(t, c.Resume("job-0", "id", []string{half}), "no recent failure")
	c.Record("job-0").Failures = []*weirpb.Incident{{Failure: &weirpb.Failure{Skip: long}}, {Failure: &weirpb.Failure{Skip: half}}}
	expectRefusal(t, c.Resume("job-0", "id", []string{long}), "64 KiB")
	if err := c.Resume("job-0", "id", []string{half}); err != nil {
		t.Error(err)
	}
}

func TestPlansThatAreRefused(t *testing.T) {
	ready := func(protocol uint32, id string) *weirpb.Ready {
		return &weirpb.Ready{Protocol: protocol, Plan: &weirpb.Plan{Operators: []*weirpb.Operator{{Id: id}}}}
	}
	a := &attempt{}
	expectRefusal(t, a.acceptPlan(ready(weirpb.Protocol+1, "op")), "build it with the cluster's release")
	expectRefusal(t, a.acceptPlan(ready(weirpb.Protocol, strings.Repeat("x", maxPlanSize))), "192 KiB")
	if err := a.acceptPlan(ready(weirpb.Protocol, "op")); err != nil {
		t.Fatal(err)
	}
	expectRefusal(t, a.acceptPlan(ready(weirpb.Protocol, "other")), "another plan")
}
