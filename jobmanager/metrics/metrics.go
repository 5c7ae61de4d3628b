// Package metrics publishes a cluster to Prometheus. Each scrape reads the
// leader's status afresh, so a series ends with its job.
package metrics

import (
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
)

const (
	scrapeTimeout = 5 * time.Second
	maxScrapes    = 4
)

// JobManager is the JobManager in this process. A standby refuses every call, so it reports no jobs, and
// sums over all JobManagers count nothing twice.
type JobManager interface {
	GetCluster(context.Context, *weirpb.GetClusterRequest) (*weirpb.ClusterStatus, error)
	ListJobs(context.Context, *weirpb.ListJobsRequest) (*weirpb.ListJobsResponse, error)
	GetJob(context.Context, *weirpb.JobRequest) (*weirpb.JobStatus, error)
}

// Handler serves the metrics of a JobManager, and of its process.
func Handler(source JobManager) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{source}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes})
}

type collector struct{ source JobManager }

// Describe names no metric, which leaves the collector free to send any.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	err := c.collect(ctx, out)
	if err != nil && status.Code(err) != codes.Unavailable {
		out <- prometheus.NewInvalidMetric(leader.desc, err)
		return
	}
	scrape(out).add(leader, truth(err == nil))
}

func (c collector) collect(ctx context.Context, out scrape) error {
	cluster, err := c.source.GetCluster(ctx, &weirpb.GetClusterRequest{})
	if err != nil {
		return err
	}
	out.cluster(cluster)
	list, err := c.source.ListJobs(ctx, &weirpb.ListJobsRequest{})
	for _, summary := range list.GetJobs() {
		job, err := c.source.GetJob(ctx, &weirpb.JobRequest{Name: summary.Name})
		if err == nil {
			out.job(job)
		} else if status.Code(err) != codes.NotFound {
			return err
		}
	}
	return err
}
