package jobmanager

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/credentials"
)

// The audit log says who has asked for each change of a job or of the roster. An entry is in etcd before its request
// is carried out, so no change lacks one. Entries hold no arguments, keys or errors, since every role may read them.
// They also go to the leader's own log, which is the place to keep them for longer.
const (
	changeFormat = 1
	// etcd keeps the latest maxChanges entries. Requests that failed or changed nothing are counted apart, up to
	// maxAttempts, so that a script which repeats one does not push out the real changes.
	maxChanges  = 2000
	maxAttempts = 500
	// An entry's job and its action are cut to maxChangeRunes each.
	maxChangeRunes = 128

	outcomeFailed, outcomeUnchanged = "failed", "unchanged"
)

// recordChange is the interceptor that writes the audit log. Calls that a role forbids never reach it.
func (s *Server) recordChange(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	job, action := describeChange(info.FullMethod, request)
	if action == "" {
		return handle(ctx, request)
	}
	l, err := s.leading()
	if err != nil {
		return nil, err
	}
	caller := credentials.CallerOf(ctx)
	change := &weirpb.Change{
		Format: changeFormat, Time: timestamppb.Now(), Who: caller.Name, Id: caller.ID, ByLink: caller.ByLink,
		Job: fmt.Sprintf("%.*s", maxChangeRunes, job), Action: fmt.Sprintf("%.*s", maxChangeRunes, action),
	}
	// Terms grow, so the keys are in order whatever the leaders' clocks say.
	id := fmt.Sprintf("%020d-%020d", l.term, l.changes.Add(1))
	if err := l.persist(ctx, func(ctx context.Context) error { return s.etcd.openChange(ctx, id, change) }); err != nil {
		return nil, err
	}
	response, err := handle(ctx, request)
	if submitted, ok := response.(*weirpb.JobStatus); ok && err == nil {
		change.Job = submitted.Name // The request may have left the name to the job.
	}
	change.Outcome = outcomeOf(response, err)
	s.log.Info("audit", zap.String("who", change.Who), zap.Bool("by_link", change.ByLink), zap.String("job", change.Job),
		zap.String("action", change.Action), zap.String("outcome", change.Outcome))
	_ = s.etcd.closeChange(l.ctx, id, change) // If this fails, the entry stays without an outcome.
	return response, err
}

func outcomeOf(response any, err error) string {
	upgraded, _ := response.(*weirpb.UpgradeResponse)
	switch code := status.Code(err); {
	case code == codes.Unavailable || code == codes.Canceled || code == codes.DeadlineExceeded:
		return "" // The change may still take effect.
	case err != nil:
		return outcomeFailed
	case upgraded.GetAction() == weirpb.UpgradeResponse_UNCHANGED:
		return outcomeUnchanged
	}
	return "done"
}

// describeChange returns an empty action for a request that changes nothing.
func describeChange(method string, request any) (job, action string) {
	switch r := request.(type) {
	case *weirpb.SubmitRequest:
		return cmp.Or(r.Name, r.FallbackName), "submit " + describeBinary(r)
	case *weirpb.UpgradeRequest:
		if !r.DryRun {
			return r.Job.GetName(), "upgrade to " + describeBinary(r.Job)
		}
	case *weirpb.RollbackRequest:
		if !r.DryRun {
			return r.Name, describeRollback(r)
		}
	case *weirpb.SavepointRequest:
		return r.Name, map[weirpb.Barrier_Kind]string{weirpb.Barrier_FINAL: "drain and stop", weirpb.Barrier_STOP: "stop", weirpb.Barrier_ALIGNED: "savepoint"}[barrierOf(r)]
	case *weirpb.RescaleRequest:
		return r.Name, describeRescale(r)
	case *weirpb.ResumeRequest:
		if len(r.Skip) > 0 {
			return r.Name, fmt.Sprintf("resume and skip %d", len(r.Skip))
		}
		return r.Name, "resume"
	case *weirpb.EditStateRequest:
		if r.Erases {
			return r.Name, "erase a key"
		}
		return r.Name, "edit state"
	case *weirpb.JobRequest:
		return r.Name, jobActions[method]
	case *weirpb.IssueReadTokenRequest:
		return r.Job, "make a read token until " + r.Expires.AsTime().Format(time.DateOnly)
	case *weirpb.Grant:
		return "", fmt.Sprintf("issue %s credentials %s to %s", r.Role, r.Id, r.Name)
	case *weirpb.RevokeRequest:
		return "", "revoke " + r.NameOrId
	}
	return "", ""
}

var jobActions = map[string]string{weirpb.JobManager_Cancel_FullMethodName: "cancel", weirpb.JobManager_Delete_FullMethodName: "delete"}

func describeBinary(r *weirpb.SubmitRequest) string {
	return fmt.Sprintf("binary %.6x", r.GetProgram().GetBinary().GetSha256())
}

func describeRollback(r *weirpb.RollbackRequest) string {
	if r.Checkpoint == 0 {
		return "roll back"
	}
	return fmt.Sprintf("roll back to checkpoint %d", r.Checkpoint)
}

func describeRescale(r *weirpb.RescaleRequest) string {
	action := "rescale"
	if r.Parallelism > 0 {
		action += fmt.Sprintf(" to %d", r.Parallelism)
	}
	if r.MaxParallelism > 0 {
		action += fmt.Sprintf("..%d", r.MaxParallelism)
	}
	if r.Standby != nil {
		action += fmt.Sprintf(" with standby=%v", *r.Standby)
	}
	return action
}

// openChange writes the entry of a request that is about to be carried out.
func (e *etcd) openChange(ctx context.Context, id string, change *weirpb.Change) error {
	data, err := proto.Marshal(change)
	if err == nil {
		_, err = e.commit(ctx, "write the audit log", callTimeout, transaction{then: []clientv3.Op{clientv3.OpPut(changePrefix+id, string(data))}})
	}
	return err
}

// closeChange writes an entry with its outcome, and removes the oldest ones of its kind if there are too many.
func (e *etcd) closeChange(ctx context.Context, id string, change *weirpb.Change) error {
	data, err := proto.Marshal(change)
	if err != nil {
		return err
	}
	var write transaction
	prefix, limit := changePrefix, int64(maxChanges)
	if change.Outcome == outcomeFailed || change.Outcome == outcomeUnchanged {
		prefix, limit = attemptPrefix, maxAttempts
		write.then = append(write.then, clientv3.OpDelete(changePrefix+id))
	}
	const trimmedAtOnce = 16
	write.then = append(write.then, clientv3.OpPut(prefix+id, string(data)),
		clientv3.OpGet(prefix, clientv3.WithPrefix(), clientv3.WithKeysOnly(), clientv3.WithLimit(trimmedAtOnce)))
	response, err := e.commit(ctx, "write the audit log", callTimeout, write)
	if err != nil {
		return err
	}
	oldest := response.Responses[len(write.then)-1].GetResponseRange()
	var trim transaction
	for _, kv := range oldest.Kvs[:min(max(oldest.Count-limit, 0), trimmedAtOnce)] {
		trim.then = append(trim.then, clientv3.OpDelete(string(kv.Key)))
	}
	if len(trim.then) > 0 {
		_, err = e.commit(ctx, "trim the audit log", callTimeout, trim)
	}
	return err
}

// ListChanges implements the Access service.
func (s *Server) ListChanges(ctx context.Context, request *weirpb.ListChangesRequest) (*weirpb.ListChangesResponse, error) {
	if _, err := s.leading(); err != nil {
		return nil, err
	}
	stored, err := s.etcd.commit(ctx, "read the audit log", callTimeout, transaction{then: []clientv3.Op{
		clientv3.OpGet(changePrefix, clientv3.WithPrefix()), clientv3.OpGet(attemptPrefix, clientv3.WithPrefix()),
	}})
	if err != nil {
		return nil, status.Errorf(codes.FailedPrecondition, "read the audit log from etcd: %v", err)
	}
	entries := slices.Concat(stored.Responses[0].GetResponseRange().Kvs, stored.Responses[1].GetResponseRange().Kvs)
	slices.SortFunc(entries, func(a, b *mvccpb.KeyValue) int {
		return cmp.Compare(path.Base(string(a.Key)), path.Base(string(b.Key)))
	})
	response := &weirpb.ListChangesResponse{}
	for _, kv := range entries {
		change := &weirpb.Change{}
		if err := decodeVersioned(kv, change, changeFormat); err != nil {
			return nil, status.Error(codes.FailedPrecondition, err.Error())
		}
		if request.Job == "" || request.Job == change.Job {
			response.Changes = append(response.Changes, change)
		}
	}
	return response, nil
}
