package jobmanager

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/credentials"
	"github.com/weirstream/weir/internal/trouble"
	"github.com/weirstream/weir/jobmanager/lifecycle"
	"github.com/weirstream/weir/jobmanager/why"
)

const (
	watchInterval = 500 * time.Millisecond
	queryTimeout  = 5 * time.Second
	maxProfile    = time.Minute
	tokenLife     = 7 * 24 * time.Hour
)

// read calls f with the cluster, if this is the leader.
func (s *Server) read(ctx context.Context, f func(*leader, *lifecycle.Cluster) error) error {
	l, err := s.leading()
	if err != nil {
		return err
	}
	return l.ask(ctx, func(c *lifecycle.Cluster) error { return f(l, c) })
}

// recordOf returns a job's record. The leader is set even if there is no such job.
func (s *Server) recordOf(ctx context.Context, name string) (l *leader, record *weirpb.JobRecord, err error) {
	err = s.read(ctx, func(current *leader, c *lifecycle.Cluster) error {
		l, record = current, c.Record(name)
		_, err := c.Summary(name)
		return err
	})
	return l, record, err
}

func (l *leader) status(c *lifecycle.Cluster, name string) (*weirpb.JobStatus, error) {
	s, err := c.Status(name)
	if err == nil {
		l.annotate(s, c.Record(name))
	}
	return s, err
}

// annotate adds to a job's status what package lifecycle does not know: URLs, and the JobManager's own
// troubles. It also puts all the troubles into sentences.
func (l *leader) annotate(s *weirpb.JobStatus, record *weirpb.JobRecord) {
	s.FolderUrl = l.server.urlOf(&weirpb.Location{Folder: s.Folder})
	if r := l.runs[s.Run]; r != nil {
		s.TroubleDetails = slices.Concat(s.TroubleDetails, r.troubles.List(), r.losses.troubles())
	}
	if lifecycle.Active(record) {
		s.TroubleDetails = append(s.TroubleDetails, l.troubles.List()...)
	}
	s.Troubles = trouble.Sentences(s.TroubleDetails)
	for _, outcome := range record.Outcomes {
		if to := outcome.Savepoint; to != nil && l.transfers.holding(to.Folder) == "" {
			s.Savepoint = l.server.urlOf(to)
		}
	}
}

// GetCluster describes the JobManagers and TaskManagers.
func (s *Server) GetCluster(ctx context.Context, _ *weirpb.GetClusterRequest) (cluster *weirpb.ClusterStatus, err error) {
	err = s.read(ctx, func(l *leader, c *lifecycle.Cluster) error {
		cluster = &weirpb.ClusterStatus{
			Leader: s.config.Advertise, Term: l.term, Standbys: s.standbys(), Taskmanagers: c.TaskManagers(),
			Storage: s.config.Storage, StorageServed: s.config.ServeStorage, TroubleDetails: l.troubles.List(), Protocol: weirpb.Protocol,
			Lost: c.LostTaskManagers(), Now: timestamppb.New(c.Now()),
		}
		cluster.Troubles = trouble.Sentences(cluster.TroubleDetails)
		return nil
	})
	return cluster, err
}

// GetDashboard returns the dashboard's URL, and tokens for the dashboard and for the metrics.
func (s *Server) GetDashboard(ctx context.Context, _ *weirpb.GetDashboardRequest) (*weirpb.Dashboard, error) {
	if _, err := s.leading(); err != nil {
		return nil, err
	}
	creds, caller, until := s.config.Credentials, credentials.CallerOf(ctx), time.Now().Add(tokenLife)
	most := credentials.ReadOnlyDashboard
	if caller.Role.Includes(credentials.Operate) {
		most = credentials.Dashboard
	}
	return &weirpb.Dashboard{
		Url:           s.config.DashboardURL,
		Token:         creds.Token(caller, most, until),
		ReadOnlyToken: creds.Token(caller, credentials.ReadOnlyDashboard, until),
		MetricsToken:  creds.Token(caller, credentials.Metrics, time.Time{}),
	}, nil
}

// eachStatus calls use with the status of each job. It holds the leader's lock for one job at a time, and not during use.
func (l *leader) eachStatus(ctx context.Context, use func(*weirpb.JobStatus)) error {
	var records []*weirpb.JobRecord
	err := l.ask(ctx, func(c *lifecycle.Cluster) error {
		records = c.Records()
		return nil
	})
	for _, record := range records {
		job, err := l.currentStatus(ctx, record.Name)
		if err == nil {
			use(job)
		} else if status.Code(err) != codes.NotFound {
			return err
		}
	}
	return err
}

func (l *leader) currentStatus(ctx context.Context, name string) (job *weirpb.JobStatus, err error) {
	err = l.ask(ctx, func(c *lifecycle.Cluster) (err error) {
		job, err = l.status(c, name)
		return err
	})
	return job, err
}

// ListJobs summarizes every job.
func (s *Server) ListJobs(ctx context.Context, _ *weirpb.ListJobsRequest) (*weirpb.ListJobsResponse, error) {
	l, err := s.leading()
	if err != nil {
		return nil, err
	}
	response := &weirpb.ListJobsResponse{}
	return response, l.eachStatus(ctx, func(job *weirpb.JobStatus) {
		job.Concern = why.Explain(job).Concern()
		job.Plan, job.Workers, job.History, job.InFlight, job.Retained, job.RollbackPoints, job.Mirrors = nil, nil, nil, nil, nil, nil, nil
		response.Jobs = append(response.Jobs, job)
	})
}

// sample adds the present moment to the history of every job.
func (l *leader) sample() {
	_ = l.eachStatus(l.ctx, l.history.Sample) // It fails only when the term is over.
}

// GetHistory returns a job's last hour or day.
func (s *Server) GetHistory(ctx context.Context, request *weirpb.HistoryRequest) (history *weirpb.History, err error) {
	err = s.read(ctx, func(l *leader, c *lifecycle.Cluster) error {
		history = l.history.Of(request, c.Now())
		_, err := c.Summary(request.Name)
		return err
	})
	return history, err
}

// GetJob describes one job.
func (s *Server) GetJob(ctx context.Context, request *weirpb.JobRequest) (*weirpb.JobStatus, error) {
	l, err := s.leading()
	if err != nil {
		return nil, err
	}
	return l.currentStatus(ctx, request.Name)
}

// WatchJob sends a job's status whenever its state, attempt or checkpoint changes, and otherwise once a
// watchInterval.
func (s *Server) WatchJob(request *weirpb.JobRequest, stream weirpb.JobManager_WatchJobServer) error {
	l, err := s.leading()
	var sent *weirpb.JobStatus
	for due := time.Now(); err == nil; due = time.Now().Add(watchInterval) {
		err = l.wait(stream.Context(), func(c *lifecycle.Cluster) (bool, error) {
			job, err := c.Summary(request.Name)
			if err == nil && sent != nil && time.Now().Before(due) && job.State == sent.State && job.Attempt == sent.Attempt && job.CheckpointsCompleted == sent.CheckpointsCompleted {
				return false, nil
			}
			sent, err = l.status(c, request.Name)
			return true, err
		})
		if err == nil {
			err = stream.Send(sent)
		}
	}
	return err
}

// Logs gathers what a job's workers wrote.
func (s *Server) Logs(ctx context.Context, request *weirpb.LogsRequest) (*weirpb.LogsResponse, error) {
	l, record, err := s.recordOf(ctx, request.Name)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	sessions := slices.SortedFunc(maps.Values(l.sessions), func(a, b *session) int { return cmp.Compare(a.id, b.id) })
	l.mu.Unlock()
	response := &weirpb.LogsResponse{}
	var queries sync.WaitGroup
	for _, session := range sessions {
		log := &weirpb.LogsResponse_Log{Taskmanager: session.id}
		response.Logs = append(response.Logs, log)
		query := &weirpb.Query{Query: &weirpb.Query_Log_{Log: &weirpb.Query_Log{Run: lifecycle.LocalName(record), Cursor: request.Cursors[session.id]}}}
		queries.Go(func() { log.Answer = l.query(ctx, session, query, queryTimeout) })
	}
	queries.Wait()
	return response, nil
}

// Profile gets a profile from one worker.
func (s *Server) Profile(ctx context.Context, request *weirpb.ProfileRequest) (*weirpb.ProfileResponse, error) {
	duration := request.Duration.AsDuration()
	if duration < 0 || duration > maxProfile {
		return nil, invalid("a profile can run for at most %v", maxProfile)
	}
	var l *leader
	var host *session
	profile := &weirpb.Query_Profile{Kind: request.Kind, Duration: request.Duration}
	err := s.read(ctx, func(current *leader, c *lifecycle.Cluster) error {
		id, worker, err := c.WorkerOf(request.Name, request.Subtask)
		l, host, profile.Worker = current, current.sessions[id], worker
		return err
	})
	if err != nil {
		return nil, err
	}
	answer := l.query(ctx, host, &weirpb.Query{Query: &weirpb.Query_Profile_{Profile: profile}}, duration+maxProfile)
	if answer.Error != "" {
		return nil, status.Error(codes.FailedPrecondition, answer.Error)
	}
	return &weirpb.ProfileResponse{Data: answer.Data}, nil
}
