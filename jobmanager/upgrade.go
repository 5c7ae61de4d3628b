package jobmanager

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

// Upgrade compares a new version of a job with its state, and switches to it.
func (s *Server) Upgrade(ctx context.Context, request *weirpb.UpgradeRequest) (*weirpb.UpgradeResponse, error) {
	name, id := request.Job.GetName(), request.Job.GetId()
	if err := cmp.Or(checkName(name), checkPatience(request.Patience)); err != nil {
		return nil, err
	}
	l, record, err := s.recordOf(ctx, name)
	if request.Install && (status.Code(err) == codes.NotFound || err == nil && record.Request == id) {
		return l.install(ctx, request)
	}
	if err != nil {
		return nil, err
	}
	next, err := nextSpec(request, record.Spec)
	if err != nil {
		return nil, err
	}
	response := &weirpb.UpgradeResponse{Action: weirpb.UpgradeResponse_UPGRADED}
	if !lifecycle.Knows(record, id) {
		if request.Install && record.Operation.GetTrial() == nil && next.RewindTime == nil && sameVersion(record.Spec, next) {
			return &weirpb.UpgradeResponse{Action: weirpb.UpgradeResponse_UNCHANGED}, nil
		}
		if err := l.compare(ctx, request, next, response); err != nil {
			return nil, err
		}
		if request.DryRun {
			return response, nil
		}
		if response.Refusal != "" {
			return nil, status.Errorf(codes.FailedPrecondition, "job %q stays as it is: %s", name, response.Refusal)
		}
		if err := l.changeSharing(ctx, next.Program, func(c *lifecycle.Cluster) error { return c.Upgrade(name, id, next, request.Patience) }); err != nil {
			return nil, err
		}
	}
	if _, err := l.awaitOutcome(ctx, name, id); err != nil {
		return nil, err
	}
	return response, nil
}

func (l *leader) install(ctx context.Context, request *weirpb.UpgradeRequest) (*weirpb.UpgradeResponse, error) {
	job := proto.CloneOf(request.Job)
	if job.From == nil {
		job.DropState, job.DropField, job.RewindTime = nil, nil, nil // These apply only where the same command upgrades an existing job.
	}
	response := &weirpb.UpgradeResponse{Action: weirpb.UpgradeResponse_INSTALLED}
	if !request.DryRun {
		_, err := l.submit(ctx, job, l.prepareInstall)
		return response, err
	}
	spec, err := specOf(job, defaultSpec)
	if err == nil {
		_, err = l.prepareInstall(ctx, job, spec)
	}
	return response, err
}

// prepareInstall is prepare for `weir upgrade --install`, which often runs unattended. It refuses to start
// afresh if storage has checkpoints of the job that etcd has forgotten.
func (l *leader) prepareInstall(ctx context.Context, request *weirpb.SubmitRequest, spec *weirpb.JobSpec) (*weirpb.JobRecord, error) {
	r, err := l.prepare(ctx, request, spec)
	if err != nil {
		return nil, err
	}
	var behind bool
	err = briefly(ctx, func(ctx context.Context) (err error) {
		behind, err = l.server.startsBehindStorage(ctx, r)
		return err
	})
	switch url := l.server.jobURL(r.Name); {
	case err != nil:
		return nil, status.Errorf(codes.FailedPrecondition, "cannot tell whether job %q has run before: %s: %v", r.Name, url, err)
	case behind:
		return nil, status.Errorf(codes.FailedPrecondition, "storage has checkpoints of a job %q that etcd does not know, as if etcd was lost: "+
			"pass --from %s to go on from them, or use `weir submit` to ignore them", r.Name, url)
	}
	return r, nil
}

func nextSpec(request *weirpb.UpgradeRequest, current *weirpb.JobSpec) (*weirpb.JobSpec, error) {
	job := proto.CloneOf(request.Job)
	if request.KeepArgs && job.Program != nil {
		job.Program.Args, job.Program.Dir = current.Program.Args, current.Program.Dir
	}
	return specOf(job, current)
}

func sameVersion(a, b *weirpb.JobSpec) bool {
	return bytes.Equal(a.Program.Binary.Sha256, b.Program.Binary.Sha256) && slices.Equal(a.Program.Args, b.Program.Args) &&
		a.Parallelism == b.Parallelism && proto.Equal(a.Autoscale, b.Autoscale) &&
		a.Backend == b.Backend && a.Standby == b.Standby && proto.Equal(a.CheckpointInterval, b.CheckpointInterval) &&
		proto.Equal(lifecycle.RetentionOf(a), lifecycle.RetentionOf(b))
}
