package jobmanager

import (
	"bytes"
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/jobmanager/lifecycle"
	"github.com/weirstream/weir/snapshot"
)

// Upgrade compares a new version of a job with its state, and switches to it.
func (s *Server) Upgrade(ctx context.Context, request *weirpb.UpgradeRequest) (*weirpb.UpgradeResponse, error) {
	name, id := request.Job.GetName(), request.Job.GetId()
	if err := checkName(name); err != nil {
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
		if request.Install && record.Operation.GetTrial() == nil && sameVersion(record.Spec, next) {
			return &weirpb.UpgradeResponse{Action: weirpb.UpgradeResponse_UNCHANGED}, nil
		}
		if err := l.compare(ctx, name, next, request.DryRun, response); err != nil {
			return nil, err
		}
		if request.DryRun {
			return response, nil
		}
		if response.Refusal != "" {
			return nil, status.Errorf(codes.FailedPrecondition, "job %q stays as it is: %s", name, response.Refusal)
		}
		if err := l.change(ctx, func(c *lifecycle.Cluster) error { return c.Upgrade(name, id, next) }); err != nil {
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
		job.DropState = nil // It is meant for the upgrade that the same command does elsewhere.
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

// prepareInstall is prepare for a command that nobody watches, which must not take a forgotten job for a new one.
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
		a.Parallelism == b.Parallelism && a.Backend == b.Backend && proto.Equal(a.CheckpointInterval, b.CheckpointInterval)
}

// compare plans the next version, and fills in what it would do to the job's states.
func (l *leader) compare(ctx context.Context, name string, next *weirpb.JobSpec, measure bool, response *weirpb.UpgradeResponse) (err error) {
	if next.Plan, err = l.plan(ctx, next.Program); err != nil {
		return needTaskManager(err)
	}
	var record *weirpb.JobRecord
	var from *weirpb.Deploy_Restore
	var release func()
	err = l.ask(ctx, func(c *lifecycle.Cluster) error {
		if err := c.CheckUpgrade(name, next); err != nil {
			return err
		}
		record, release = c.Record(name), c.Borrow(name)
		from = c.RestorePoint(record)
		return nil
	})
	if err != nil {
		return err
	}
	defer l.tell(func(*lifecycle.Cluster) { release() })

	snap, sizes, err := l.server.inspect(ctx, from, measure)
	if err != nil {
		return status.Errorf(codes.FailedPrecondition, "the job's last checkpoint cannot be read: %v", err)
	}
	// An active job will stop at a new checkpoint, with nothing in flight or uncommitted.
	comparison := snapshot.Compare(record.Spec.Plan, next.Plan, next.DropState)
	refusal := comparison.Err()
	if !lifecycle.Active(record) {
		if comparison, refusal = snapshot.Compare(nil, next.Plan, nil), nil; snap != nil {
			comparison = snapshot.Compare(snap.Manifest.Plan, next.Plan, next.DropState)
			refusal = checkRestore(snap, next, from.Committed)
		}
	}
	if refusal != nil {
		response.Refusal = refusal.Error()
	}
	for _, row := range comparison.Rows {
		size := sizes[row.Name()]
		response.States = append(response.States, &weirpb.UpgradeResponse_StateChange{
			Operator: row.Operator, State: row.State, Fate: string(row.Fate), Detail: row.Detail, Entries: size.Entries, Bytes: size.Bytes,
		})
	}
	return nil
}

// inspect loads a snapshot, if there is one, and measures its states if asked to.
func (s *Server) inspect(ctx context.Context, from *weirpb.Deploy_Restore, measure bool) (snap *checkpoint.Snapshot, sizes map[string]snapshot.Size, err error) {
	if from == nil {
		return nil, nil, nil
	}
	err = briefly(ctx, func(ctx context.Context) error {
		folder, loaded, err := s.load(ctx, from)
		if snap = loaded; err == nil && measure {
			sizes, err = snapshot.Sizes(ctx, folder, snap, s.config.Scratch)
		}
		return err
	})
	return snap, sizes, err
}
