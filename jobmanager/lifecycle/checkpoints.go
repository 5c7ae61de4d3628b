package lifecycle

import (
	"cmp"
	"errors"
	"slices"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/collector"
	"github.com/weirstream/weir/internal/restart"
)

// A job's history keeps its latest keptHistory checkpoints. The older of those lose their acknowledgements
// once there are more than keptAcks in all.
const (
	keptHistory = 50
	keptAcks    = 2000
)

// After auditAfterLosses passes of the collector in a row have found lost files, the job audits its
// storage again. Healthy workers need far fewer passes to store lost files again.
const auditAfterLosses = 10

// coordinate carries out what the attempt's coordinator asks for. It writes nothing to etcd, so it keeps
// working while etcd is unreachable.
func (j *job) coordinate() {
	a := j.attempt
	if !a.in(phaseRestoring, phaseRunning) {
		return
	}
	now := j.cluster.now()
	if j.runningSince.IsZero() && a.in(phaseRunning) {
		j.runningSince, j.pending = now, false
	}
	a.coordinator.SetFollowed(j.isFollowed())
	for {
		want := j.wantedBarrier()
		if want == weirpb.Barrier_KIND_UNSPECIFIED && j.wantsCheckpoint() {
			want = weirpb.Barrier_PERIODIC
		}
		action, ok := a.coordinator.Next(now, want)
		switch {
		case !ok:
			return
		case action.Command != nil:
			a.broadcast(action.Command)
		default:
			a.store = &Store{Name: action.Name, Manifest: action.Manifest, Needs: action.Needs}
			j.awaitStore()
		}
	}
}

func (j *job) awaitStore() *chore {
	store := j.attempt.store
	return j.await(subject{checkpoint: store.Manifest.Barrier.Checkpoint}, *store)
}

// saveCheckpoint takes an acknowledged checkpoint through four steps: store its manifest, record it in
// etcd, mark it as completed in storage, and tell the workers. No attempt commits a checkpoint's output
// before the mark, so storage alone always shows how far a job has come.
func (j *job) saveCheckpoint() bool {
	a, last := j.attempt, newest(j.record)
	pending := a != nil && a.store != nil
	if pending && a.store.Manifest.Barrier.Checkpoint != idOf(last) {
		if stored := j.awaitStore(); stored.done {
			j.recordCheckpoint(stored)
			return false
		}
		pending = false
	}
	if last == nil {
		if j.record.Attempt > 1 {
			j.collect()
		}
		return true
	}
	mark := j.await(subject{checkpoint: idOf(last)}, Mark{Manifest: last.Manifest})
	if mark.err != nil && (Active(j.record) || j.record.Operation != nil) {
		j.refuse(mark.err)
	}
	if !mark.done || mark.err != nil {
		return false
	}
	if pending {
		j.remember(withoutRecords(a.coordinator.InFlight()))
		a.coordinator.Complete()
		a.store = nil
	}
	j.collect()
	j.purgeObsolete()
	return true
}

func (j *job) recordCheckpoint(stored *chore) {
	if stored.err != nil {
		j.refuse(stored.err)
		return
	}
	s := j.attempt.coordinator.InFlight()
	j.update(func(r *weirpb.JobRecord) {
		restart.Checkpointed(r, s.Acks, j.cluster.now())
		addCheckpoint(r, &weirpb.Completed{
			Barrier: s.Barrier, Manifest: stored.file, StateBytes: s.StateBytes, UploadedBytes: s.UploadedBytes,
			Triggered: s.Triggered, Duration: durationpb.New(j.cluster.now().Sub(s.Triggered.AsTime())),
		})
	})
}

// collect starts a pass of the collector after each checkpoint, savepoint and restart, one pass at a time.
// The pass may delete what earlier attempts had in flight, because that can never complete once a later
// attempt is in the record.
func (j *job) collect() {
	r := j.record
	last := idOf(newest(r))
	// Both numbers only grow, so their sum changes whenever either does.
	about := subject{checkpoint: last + r.FirstCheckpoint, spared: len(spared(r)), operation: j.erasureToCollect()}
	floor := max(last, r.FirstCheckpoint)
	if endedWhileFollowed(r) {
		floor, about.operation = max(floor, last+1), cmp.Or(about.operation, "end")
	}
	pinned := r.Operation.GetSavepoint().GetPinned()
	if pinned != nil {
		about.operation = r.Operation.Id
	}
	pass := j.chores[collecting]
	if pass != nil && pass.done {
		j.collected = pass
		j.reportLoss(pass)
	}
	if pass != nil && (!pass.done || pass.subject == about) {
		return
	}
	work := Collect{Floor: floor, Keep: slices.Concat(j.borrowed, spared(r))}
	for _, retained := range r.Retained {
		work.Keep = append(work.Keep, retained.Manifest)
	}
	if pinned != nil {
		work.Keep = append(work.Keep, pinned.Manifest)
	}
	for _, other := range j.cluster.jobs {
		if Active(other.record) && j.cluster.startsFrom(other.record, j.name, r.Run) {
			work.Keep = append(work.Keep, other.record.Origin.Manifest)
		}
	}
	j.await(about, j.keptForFollowers(work))
}

// reportLoss tells the workers which files a pass of the collector found to be lost.
func (j *job) reportLoss(pass *chore) {
	a := j.attempt
	if pass.reported || !a.in(phaseRestoring, phaseRunning) {
		return
	}
	pass.reported = true
	lost, found := errors.AsType[*collector.LostError](pass.err)
	if !found {
		a.lossyPasses = 0
		return
	}
	a.broadcast(&weirpb.Command{Command: &weirpb.Command_Lost{Lost: &weirpb.LostFiles{Names: lost.Names}}})
	a.lossyPasses++
	if a.lossyPasses%auditAfterLosses == 0 {
		// The workers may be writing to a folder that this JobManager no longer sees.
		j.abandon(auditing)
	}
}

// Borrow stops the collector from deleting a job's newest checkpoint until release is called.
func (c *Cluster) Borrow(name string) (release func()) {
	j, err := c.find(name)
	if err != nil || newest(j.record) == nil {
		return func() {}
	}
	manifest := newest(j.record).Manifest
	j.borrowed = append(j.borrowed, manifest)
	return func() {
		if i := slices.Index(j.borrowed, manifest); i >= 0 {
			j.borrowed = slices.Delete(j.borrowed, i, i+1)
		}
	}
}

// startsFrom reports whether a job still depends on a checkpoint of another run.
func (c *Cluster) startsFrom(r *weirpb.JobRecord, name, run string) bool {
	from := r.GetOrigin().GetLocation()
	return from != nil && from.Url == c.config.Storage && from.Folder == Folder(name, run)
}

func (j *job) remember(s *weirpb.CheckpointStatus) {
	s.Completed = timestamppb.New(j.cluster.now())
	acks := 0
	for _, earlier := range slices.Backward(j.history) {
		acks += len(earlier.Acks)
		if acks > keptAcks {
			earlier.Acks = nil
		}
	}
	j.history = appendLatest(j.history, s, keptHistory)
}

// noteCommits brings job.committed up to date.
func (j *job) noteCommits() {
	coordinator := j.attempt.coordinator
	last := idOf(newest(j.record))
	// A rollback on trial does not restore the last checkpoint, and so says nothing of its commits.
	if !j.attempt.wasDeployed() || j.committed == last || backTo(j.record) != nil {
		return
	}
	for _, s := range j.history {
		if s.Committed == nil && coordinator.Committed(s.Barrier.Checkpoint) {
			s.Committed, j.committed = timestamppb.New(j.cluster.now()), max(j.committed, s.Barrier.Checkpoint)
		}
	}
	for _, c := range []*weirpb.Completed{j.record.Operation.GetSavepoint().GetPinned(), newest(j.record)} {
		if coordinator.Committed(idOf(c)) {
			j.committed = max(j.committed, idOf(c))
		}
	}
}
