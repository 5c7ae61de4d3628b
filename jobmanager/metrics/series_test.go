package metrics

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	weirpb "github.com/weirstream/weir/api/proto"
)

// oneJob is a leader with one job, which has lost a TaskManager.
type oneJob struct{ status *weirpb.JobStatus }

func (oneJob) GetCluster(context.Context, *weirpb.GetClusterRequest) (*weirpb.ClusterStatus, error) {
	return &weirpb.ClusterStatus{Lost: []*weirpb.LostTaskManager{{Id: "gone"}}}, nil
}

func (j oneJob) ListJobs(context.Context, *weirpb.ListJobsRequest) (*weirpb.ListJobsResponse, error) {
	return &weirpb.ListJobsResponse{Jobs: []*weirpb.JobStatus{j.status}}, nil
}

func (j oneJob) GetJob(context.Context, *weirpb.JobRequest) (*weirpb.JobStatus, error) {
	return j.status, nil
}

func scrapeOf(job *weirpb.JobStatus) string {
	reply := httptest.NewRecorder()
	Handler(oneJob{job}).ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return reply.Body.String()
}

func TestBadRecordsAndFailingCallsAreMeasuredButNotShown(t *testing.T) {
	job := &weirpb.JobStatus{
		Name: "j", State: weirpb.JobState_RUNNING, SetAsideTotal: 3, SetAside: []*weirpb.SetAside{{Description: "the record 7"}},
		TroubleDetails: []*weirpb.Trouble{
			{Kind: weirpb.Trouble_ASYNC_CALL, Error: "the record 8", Age: durationpb.New(90 * time.Second)},
			{Kind: weirpb.Trouble_ASYNC_CALL, Error: "the record 9", Age: durationpb.New(time.Second)},
			{Kind: weirpb.Trouble_COMMIT, Age: durationpb.New(time.Hour)},
		},
	}
	page := scrapeOf(job)
	for _, line := range []string{`weir_set_aside_total{job_name="j"} 3`, `weir_call_age_seconds{job_name="j"} 90`} {
		if !strings.Contains(page, line+"\n") {
			t.Errorf("the metrics lack %s", line)
		}
	}
	if strings.Contains(page, "the record") {
		t.Error("the metrics show a record")
	}
}
