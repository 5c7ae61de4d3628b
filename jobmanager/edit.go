package jobmanager

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/jobmanager/lifecycle"
	"github.com/weirstream/weir/snapshot"
)

// erasureTimeout is how long a TaskManager has to say that it has removed a job's old files, or why it has not.
const erasureTimeout = time.Minute

// EditState applies an edit to a job's state at one checkpoint.
func (s *Server) EditState(ctx context.Context, request *weirpb.EditStateRequest) (*weirpb.EditStateResponse, error) {
	if err := cmp.Or(checkRequest(request.Id, nil), checkPatience(request.Patience)); err != nil {
		return nil, err
	}
	l, err := s.leading()
	if err != nil {
		return nil, err
	}
	if request.Edit == nil || request.Transfer == "" || l.transfers.holding(request.Transfer) != request.Transfer {
		return nil, invalid("the edit must be uploaded to a transfer first")
	}
	if err := l.change(ctx, func(c *lifecycle.Cluster) error { return c.Edit(request) }); err != nil {
		return nil, err
	}
	outcome, err := l.awaitOutcome(ctx, request.Name, request.Id)
	if err != nil {
		return nil, err
	}
	response := &weirpb.EditStateResponse{Report: outcome.Report}
	if request.Erases {
		err = l.confirmErasure(ctx, request, response)
	}
	return response, err
}

// edit does a [lifecycle.Edit]. The job stands still meanwhile, so it gives up soon, and the job goes on unchanged.
func (s *Server) edit(ctx context.Context, folder storage.Storage, work lifecycle.Edit) (written *weirpb.Completed, report *weirpb.EditReport, err error) {
	err = briefly(ctx, func(ctx context.Context) error {
		r, err := snapshot.Open(ctx, folder, work.From.Manifest, s.config.Scratch)
		if err != nil {
			return err
		}
		defer r.Close()
		edit, err := r.LoadEdit(ctx, storage.Sub(s.storage, work.Changes.Transfer), work.Changes.Edit)
		if err != nil {
			return err
		}
		next := snapshot.NextCheckpoint{ID: work.ID, Manifest: work.Name, Committed: work.From.Committed, Now: work.Changes.Requested.AsTime()}
		written, report, err = r.WriteCheckpoint(ctx, edit, next)
		return err
	})
	return written, report, err
}

// confirmErasure waits for the clean-up that an erasure has set off, and fills in what is out of its reach.
func (l *leader) confirmErasure(ctx context.Context, request *weirpb.EditStateRequest, response *weirpb.EditStateResponse) error {
	_, record, err := l.server.recordOf(ctx, request.Name)
	if err != nil {
		return err
	}
	err = l.transfers.discard(ctx, request.Transfer) // The edit has the key.
	if err == nil {
		response.Snapshots, err = l.snapshotsBeforeErasure(ctx, record)
	}
	if err != nil {
		response.Unconfirmed = append(response.Unconfirmed, "storage could not be checked: "+status.Convert(err).Message())
	}
	l.mu.Lock()
	sessions := slices.Collect(maps.Values(l.sessions))
	l.mu.Unlock()
	answers := make([]*weirpb.Answer, len(sessions))
	var queries sync.WaitGroup
	for i, session := range sessions {
		query := &weirpb.Query{Query: &weirpb.Query_Erased_{Erased: &weirpb.Query_Erased{Run: record.Run, LocalName: lifecycle.LocalName(record)}}}
		queries.Go(func() { answers[i] = l.query(ctx, session, query, erasureTimeout) })
	}
	queries.Wait()
	if l.ctx.Err() != nil {
		return l.server.notLeader()
	}
	var holders []string
	err = l.ask(ctx, func(c *lifecycle.Cluster) error {
		holders = c.LostHolders(request.Name)
		return nil
	})
	if err != nil {
		return err
	}
	absent := map[string]bool{}
	for _, incident := range record.Failures {
		absent[incident.Taskmanager] = true
	}
	for _, id := range slices.Concat(record.Placement, holders) {
		absent[id] = true
	}
	delete(absent, "")
	for i, session := range sessions {
		delete(absent, session.id)
		if answers[i].Error != "" {
			response.Unconfirmed = append(response.Unconfirmed, "TaskManager "+session.id+" may still have old files: "+answers[i].Error)
		}
	}
	response.AbsentTaskmanagers = slices.Sorted(maps.Keys(absent))
	return nil
}

// snapshotsBeforeErasure returns where the job's savepoints are, and its earlier checkpoints that could not be
// deleted: those that other jobs start from, and those of runs that etcd does not know.
func (l *leader) snapshotsBeforeErasure(ctx context.Context, r *weirpb.JobRecord) (urls []string, err error) {
	s := l.server
	savepoints, err := s.ListSavepoints(ctx, &weirpb.JobRequest{Name: r.Name})
	if err != nil {
		return nil, err
	}
	for _, savepoint := range savepoints.Savepoints {
		urls = append(urls, savepoint.Location)
	}
	// The list leaves out doomed savepoints, which stay while a job starts from them. The record is read again, since
	// one may have been doomed just now.
	_, latest, err := s.recordOf(ctx, r.Name)
	if err != nil {
		return urls, err
	}
	for _, folder := range latest.Schedule.GetDoomed() {
		if url := s.urlOf(&weirpb.Location{Folder: folder}); !slices.Contains(urls, url) {
			urls = append(urls, url)
		}
	}
	names, err := checkpoint.Names(ctx, storage.Sub(s.storage, r.Name))
	for _, name := range names {
		run, file, _ := strings.Cut(name, "/")
		id, _ := checkpoint.IDOf(file)
		if run != savepointsFolder && checkpoint.IsMark(file) && (run != r.Run || id < r.ErasedAt) {
			urls = append(urls, s.urlOf(&weirpb.Location{Folder: path.Join(r.Name, path.Dir(name))}))
		}
	}
	return urls, err
}
