package jobmanager

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/collector"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

const (
	binaryName = "binary"
	// abandonedAfter is how long after its last write a transfer that no job needs is swept.
	abandonedAfter = 24 * time.Hour
	// discardPatience is how long the leader tries to remove a transfer that is known to be unused.
	discardPatience = 10 * time.Minute
)

// A transfer is a folder in storage that a caller uploads to or downloads from, and transfers manages them
// all. No name is used twice, so once etcd shows that no job uses a transfer, none ever will.
type transfers struct {
	server *Server
	prefix string
}

// OpenTransfer names a new folder.
func (s *Server) OpenTransfer(_ context.Context, request *weirpb.OpenTransferRequest) (*weirpb.Transfer, error) {
	l, err := s.leading()
	if err != nil {
		return nil, err
	}
	if err := checkProtocol("command", request.Protocol); err != nil {
		return nil, err
	}
	return &weirpb.Transfer{Folder: l.transfers.prefix + newID()}, nil
}

// CloseTransfer removes a folder that no job needs.
func (s *Server) CloseTransfer(ctx context.Context, transfer *weirpb.Transfer) (*weirpb.CloseTransferResponse, error) {
	l, err := s.leading()
	if err != nil {
		return nil, err
	}
	if folder := l.transfers.holding(transfer.Folder); folder == "" || folder != transfer.Folder {
		return nil, status.Errorf(codes.InvalidArgument, "%q is not a transfer", transfer.Folder)
	}
	// Wait for the writes that are under way, because one of them may refer to this transfer.
	if err := l.change(ctx, func(*lifecycle.Cluster) error { return nil }); err != nil {
		return nil, err
	}
	if err := l.transfers.discard(ctx, transfer.Folder); err != nil {
		l.tell(func(*lifecycle.Cluster) { l.discardInBackground(transfer.Folder) })
		return nil, status.Errorf(codes.Internal, "remove %s: %v", transfer.Folder, err)
	}
	return &weirpb.CloseTransferResponse{}, nil
}

// discardInBackground removes those of the folders that no job needs, and outlasts a short outage of etcd or
// storage. After a longer one, the sweep removes them. The caller holds the leader's lock.
func (l *leader) discardInBackground(folders ...string) {
	l.goroutines.Go(func() {
		ctx, cancel := context.WithTimeout(l.ctx, discardPatience)
		defer cancel()
		_ = retry.Do(ctx, nil, retry.Call{}, func(ctx context.Context) error { return l.transfers.discard(ctx, folders...) })
	})
}

// holding returns the transfer that contains a file or folder, or "" if none does.
func (t transfers) holding(name string) string {
	rest, ok := strings.CutPrefix(name, t.prefix)
	if id, _, _ := strings.Cut(rest, "/"); ok && id != "" {
		return t.prefix + id
	}
	return ""
}

// inputs returns the transfers that a job reads.
func (t transfers) inputs(r *weirpb.JobRecord) []string {
	if r == nil {
		return nil
	}
	folders := append(t.inputs(r.Replaced), t.holding(r.Origin.GetLocation().GetFolder()), r.Operation.GetEdit().GetTransfer())
	for _, spec := range []*weirpb.JobSpec{r.Spec, r.Operation.GetUpgrade().GetNext(), r.Operation.GetTrial().GetPrevious()} {
		folders = append(folders, t.holding(spec.GetProgram().GetBinary().GetName()))
	}
	for _, former := range r.FormerVersions {
		folders = append(folders, t.holding(former.Spec.Program.Binary.GetName()))
	}
	return folders
}

// dropped returns the transfers that a job has stopped reading.
func (t transfers) dropped(before, after *weirpb.JobRecord) []string {
	kept := t.inputs(after)
	return slices.DeleteFunc(t.inputs(before), func(folder string) bool { return folder == "" || slices.Contains(kept, folder) })
}

// discard removes those of the folders that no job needs. It asks etcd, since
// what a leader remembers may be out of date.
func (t transfers) discard(ctx context.Context, folders ...string) error {
	records, err := t.server.etcd.records(ctx)
	if err != nil {
		return err
	}
	needed := make(map[string]bool)
	for _, r := range records {
		for _, folder := range append(t.inputs(r), t.holding(r.Operation.GetSavepoint().GetTo().GetFolder())) {
			needed[folder] = true
		}
	}
	for _, folder := range folders {
		if !needed[folder] {
			err = errors.Join(err, collector.Purge(ctx, storage.Sub(t.server.storage, folder)))
		}
	}
	return err
}

// sweep discards the transfers that their callers have abandoned.
func (t transfers) sweep(ctx context.Context) error {
	listing, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	objects, err := t.server.storage.List(listing, t.prefix)
	if err != nil {
		return err
	}
	fresh := make(map[string]bool)
	for _, object := range objects {
		folder := t.holding(object.Name)
		fresh[folder] = fresh[folder] || time.Since(object.Modified) < abandonedAfter
	}
	maps.DeleteFunc(fresh, func(_ string, fresh bool) bool { return fresh })
	if len(fresh) == 0 {
		return nil
	}
	return t.discard(ctx, slices.Collect(maps.Keys(fresh))...)
}
