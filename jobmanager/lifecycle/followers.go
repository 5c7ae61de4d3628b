package lifecycle

import (
	"fmt"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
)

// The workers of a successor are followers if they load the job's state while the current attempt runs. They are
// sent one checkpoint to restore, and then each later one, whose changes they apply. After each they save their
// state in files of their own.
//
// The job stops for them once they are close behind. They get there in rounds. A round asks for a checkpoint at once,
// and ends when the followers have saved it. The first round loads all the state, and each later one only what
// changed during the round before. So the rounds get shorter, and the stop leaves one short round to do.
//
// Followers only save time. etcd knows nothing of them, and a new leader starts its own. What they hold never
// decides what the job restores: a worker that cannot reach exactly the checkpoint in its Deploy restores that
// checkpoint in the plain way.

const (
	// Less state than leastFollowed is restored sooner than followers could get ready.
	leastFollowed = 1 << 20
	// The followers are close behind after a round of shortRound. They also are when the rounds have stopped
	// shrinking, if their own part of a round takes no more than tolerableRound, or half of what the first took.
	shortRound     = 200 * time.Millisecond
	tolerableRound = 2 * time.Second
	// After maxSlowRounds rounds that do neither, the followers are too slow for the job.
	maxSlowRounds = 3
	// Followers have leastFollowTime to catch up, and a second more for each slowestLoad bytes of state.
	leastFollowTime = time.Minute
	slowestLoad     = 2 << 20
	// After maxFollowTries sets of followers have failed, the job stops first.
	maxFollowTries = 3
	// Followers that are further behind than maxLag do not take over. A plain restore is likely to be quicker.
	maxLag = 30 * time.Second
)

// following is the state of a successor whose workers are followers, or are about to be.
type following struct {
	name string
	// standby says that the job is not to stop for these followers. See standby.go.
	standby bool

	// first is the first checkpoint to follow. It is zero until the workers are ready.
	first uint64
	// expected is what the workers were told of their Deploy, at the time began. It is nil until then.
	expected *weirpb.Deploy
	began    time.Time
	// limit is how long they may take to catch up.
	limit time.Duration
	// sent is the latest checkpoint that they were sent, and pending holds those that not all have applied.
	sent    uint64
	pending []sentCheckpoint
	// headway is when they last made headway, or had nothing to do.
	headway time.Time

	round round
	// firstWork is the followers' own part of the first round, and lastRound the length of the latest.
	firstWork, lastRound time.Duration
	slowRounds           int
	closeBehind          bool

	// failure is set if the followers have given up, and no other followers would do better.
	failure *weirpb.Failure
}

type sentCheckpoint struct {
	*weirpb.Completed
	at time.Time
}

// A round is under way from began until the followers have saved the checkpoint target, which they got at sent.
type round struct {
	target      uint64
	began, sent time.Time
}

// followerTries is what a job knows of the followers that have failed it. It starts afresh with each attempt.
type followerTries struct {
	// failed counts the sets of followers that have failed for the change under way.
	failed int
	// stopFirst says that the change under way does without followers.
	stopFirst bool
}

// followers returns the state of the attempt's followers, or nil. A nil attempt has none.
func (a *attempt) followers() *following {
	if a == nil {
		return nil
	}
	return a.following
}

// launchSuccessor starts the next attempt's workers, as followers if the job's state is worth it.
func (j *job) launchSuccessor(spec *weirpb.JobSpec, placement []*host) {
	j.successor = j.cluster.launch(j, spec, placement)
	switch {
	case j.tries.stopFirst || newest(j.record).GetStateBytes() < leastFollowed:
	case !j.attempt.follows():
		j.stopFirst(firstReleaseJob)
	default:
		j.successor.following, j.stoppedFirst = j.newFollowing(), nil
	}
}

const firstReleaseJob = "the job was built with the first release of Weir, which has no followers"

func (j *job) newFollowing() *following {
	return &following{name: checkpoint.FollowersName(j.cluster.config.Term, j.cluster.newID())}
}

// follows reports whether the attempt's workers, which must be ready, can follow and be followed.
func (a *attempt) follows() bool {
	return !slices.ContainsFunc(a.workers, func(w *worker) bool { return !w.ready.GetFollows() })
}

// stopFirst has the change under way do without followers.
func (j *job) stopFirst(reason string) {
	j.tries.stopFirst = true
	j.stoppedFirst = newIncident(j.cluster.now(), "", &weirpb.Failure{Message: reason})
	j.stoppedFirst.Attempt = j.record.Attempt
}

// callsForStop reports whether the current attempt should stop for this successor now.
func (a *attempt) callsForStop() bool {
	f := a.followers()
	return a.in(phaseReady) && (f == nil || f.closeBehind && !f.standby)
}

// suits reports whether the followers hold the state that a spec would restore.
func (f *following) suits(spec *weirpb.JobSpec) bool {
	if f == nil || f.expected == nil {
		return true
	}
	e := f.expected
	return e.Backend == spec.Backend && slices.Equal(e.DropState, spec.DropState) && proto.Equal(e.RewindTime, spec.RewindTime)
}

// leadFollowers begins and ends the rounds of a successor's followers, and fails followers that are too slow.
func (j *job) leadFollowers() {
	s, now := j.successor, j.cluster.now()
	f := s.followers()
	if f == nil || !s.in(phaseReady) || !j.attempt.in(phaseRunning) {
		return
	}
	switch saved := s.leastFollowed((*weirpb.Following).GetSaved); {
	case !s.follows():
		s.giveUpFollowing(firstReleaseJob)
	case f.first == 0:
		f.first = j.attempt.coordinator.NextID()
		f.round = round{target: f.first, began: now}
	case f.expected == nil || f.closeBehind && !f.standby:
	case saved >= f.round.target && !f.standby:
		j.endRound(f)
	case saved == f.sent:
		f.headway = now
	case now.Sub(f.headway) > j.patience():
		s.workers[0].fail(ownFault, &weirpb.Failure{Message: fmt.Sprintf("they made no headway for %v", j.patience())})
	case f.lag(now) > f.limit || !f.standby && now.Sub(f.began) > f.limit:
		s.giveUpFollowing(fmt.Sprintf("they did not catch up in %v", f.limit.Round(time.Second)))
	}
}

// endRound decides whether the followers are close behind, too slow, or worth another round.
func (j *job) endRound(f *following) {
	now := j.cluster.now()
	took, work := now.Sub(f.round.began), now.Sub(f.round.sent)
	switch {
	case took <= shortRound:
		f.closeBehind = true
	case f.lastRound == 0:
		f.firstWork = work
	case took <= f.lastRound*3/4:
	case work <= max(tolerableRound, f.firstWork/2):
		f.closeBehind = true
	default:
		f.slowRounds++
	}
	f.lastRound = took
	switch {
	case f.slowRounds == maxSlowRounds:
		j.successor.giveUpFollowing("the state changes faster than they can apply the changes")
	case !f.closeBehind:
		f.round = round{target: j.attempt.coordinator.NextID(), began: now}
	}
}

// giveUpFollowing fails a successor whose followers are not worth starting again.
func (a *attempt) giveUpFollowing(reason string) {
	a.workers[0].giveUpFollowing(&weirpb.Failure{Kind: weirpb.Failure_FATAL, Message: reason})
}

func (w *worker) giveUpFollowing(cause *weirpb.Failure) {
	if a := w.attempt; !a.in(phaseFailed) {
		a.following.failure = cause
	}
	w.fail(ownFault, cause)
}

// leastFollowed returns the lowest of some checkpoint that the followers report.
func (a *attempt) leastFollowed(of func(*weirpb.Following) uint64) uint64 {
	least := uint64(math.MaxUint64)
	for _, w := range a.workers {
		least = min(least, of(w.following))
	}
	return least
}

// lag returns how long the followers have had the oldest checkpoint that they have yet to apply.
func (f *following) lag(now time.Time) time.Duration {
	if len(f.pending) == 0 {
		return 0
	}
	return now.Sub(f.pending[0].at)
}

// wantsCheckpoint reports whether a round waits for a checkpoint that has not begun.
func (j *job) wantsCheckpoint() bool {
	f := j.successor.followers()
	return f != nil && f.round.target >= j.attempt.coordinator.NextID()
}

// isFollowed reports whether the current attempt's next checkpoint is for followers too.
func (j *job) isFollowed() bool {
	f := j.successor.followers()
	return f != nil && f.first != 0
}

// feedFollowers sends the followers each checkpoint as soon as it is in the record.
func (j *job) feedFollowers() {
	if !j.isFollowed() || !j.successor.in(phaseReady) {
		return
	}
	s, now := j.successor, j.cluster.now()
	f := s.following
	for _, c := range j.record.Retained {
		id := idOf(c)
		if id < f.first || id <= f.sent {
			continue
		}
		if f.expected != nil {
			s.broadcast(&weirpb.Command{Command: &weirpb.Command_FollowNext{FollowNext: c.Manifest}})
		} else if !j.beginFollowing(c) {
			return
		}
		if s.leastFollowed((*weirpb.Following).GetSaved) == f.sent {
			f.headway = now
		}
		f.sent, f.pending = id, append(f.pending, sentCheckpoint{c, now})
		if id == f.round.target {
			f.round.sent = now
		}
	}
}

// beginFollowing sends the followers their first checkpoint, unless they are no longer wanted.
func (j *job) beginFollowing(first *weirpb.Completed) bool {
	c, r, s := j.cluster, j.record, j.successor
	spec, _ := j.successorSpec()
	if !s.suits(spec) || !first.Barrier.Followed {
		return false
	}
	f := s.following
	f.began, f.limit = c.now(), leastFollowTime+time.Duration(first.StateBytes/slowestLoad)*time.Second
	f.expected = &weirpb.Deploy{
		Job: r.Name, Run: r.Run, Attempt: r.Attempt, Workers: s.addresses(), Backend: spec.Backend, DropState: spec.DropState, RewindTime: spec.RewindTime,
		Storage: c.location(r), Restore: &weirpb.Deploy_Restore{Location: c.location(r), Manifest: first.Manifest},
	}
	s.broadcast(&weirpb.Command{Command: &weirpb.Command_Follow{Follow: &weirpb.Follow{Expected: f.expected, Name: f.name}}})
	for _, w := range s.workers {
		w.heard = f.began
	}
	return true
}

// isFollower reports whether the worker has been told to follow, and its attempt is still the job's successor.
func (w *worker) isFollower() bool {
	a := w.attempt
	return a.following != nil && a.following.expected != nil && a.job.successor == a
}

// takeFollowing handles a follower's report. Once its attempt has taken over, a follower that fails restores
// in the plain way, so the report no longer counts.
func (w *worker) takeFollowing(report *weirpb.Following) {
	if !w.isFollower() {
		return
	}
	a, f := w.attempt, w.attempt.following
	switch cause := report.Failure; {
	case cause.GetKind() == weirpb.Failure_RETRYABLE:
		w.fail(ownFault, cause)
		return
	case cause != nil:
		w.giveUpFollowing(cause)
		return
	case report.Headway || report.Applied > w.following.GetApplied() || report.Saved > w.following.GetSaved():
		f.headway = a.cluster.now()
	}
	w.following = report
	applied := a.leastFollowed((*weirpb.Following).GetApplied)
	f.pending = slices.DeleteFunc(f.pending, func(c sentCheckpoint) bool { return idOf(c.Completed) <= applied })
}

// crowdedOut handles a follower that its TaskManager has ended for lack of memory.
func (w *worker) crowdedOut() {
	cause := &weirpb.Failure{Kind: weirpb.Failure_PEER, Message: "a second copy of the state does not fit in the memory of TaskManager " + w.host.Id}
	if w.isFollower() {
		w.giveUpFollowing(cause)
	} else {
		w.fail(lostMachine, cause)
	}
}

// loseFollowers decides what comes after a successor with followers has failed. The job itself runs on.
func (j *job) loseFollowers(s *attempt) {
	f, reason := s.following, s.failure.incident.Failure.Message
	switch {
	case f.standby:
		j.loseStandby(reason)
	case f.failure.GetKind() == weirpb.Failure_JOB && j.record.Operation.GetUpgrade() != nil:
		j.update(func(r *weirpb.JobRecord) {
			conclude(r, &weirpb.Outcome{Error: clip("the new version failed on the job's state, so the old one goes on: " + reason)})
		})
	default:
		j.tries.failed++
		if f.failure != nil || j.tries.failed == maxFollowTries {
			j.stopFirst("the followers gave up: " + reason)
		}
	}
}

// fitToTakeOver reports whether a successor is better than fresh workers, now that the job has no attempt.
func (a *attempt) fitToTakeOver() bool {
	f := a.following
	if f == nil || f.expected == nil && !f.standby {
		return true
	}
	return backTo(a.job.record) == nil && a.leastFollowed((*weirpb.Following).GetApplied) != 0 && f.lag(a.cluster.now()) <= maxLag
}

// awaitsFollowers reports whether a change waits for its followers, and not for the job. That wait has limits of its own.
func (j *job) awaitsFollowers() bool {
	f := j.successor.followers()
	return f != nil && !f.standby && !f.closeBehind && f.expected != nil && f.sent >= f.round.target
}

// awaitsFollowers reports whether a TaskManager is leaving, and one of its jobs is getting followers ready to move.
func (h *host) awaitsFollowers() bool {
	return h.leaving && slices.ContainsFunc(h.workers, func(w *worker) bool {
		j := w.attempt.job
		return j != nil && j.attempt == w.attempt && j.awaitsFollowers()
	})
}

// keptForFollowers widens a pass of the collector, so that it keeps what followers have yet to read and all that they
// have saved.
//
// A pass that began before the followers is safe too, however late it acts. Its floor is no later than their first
// checkpoint, and they name their files for that checkpoint or a later one.
func (j *job) keptForFollowers(work Collect) Collect {
	r := j.record
	f := j.successor.followers()
	if f == nil && !j.attempt.in(phaseRunning) {
		f = j.attempt.followers()
	}
	if f != nil {
		work.Followers = f.name
	}
	if f != nil && len(f.pending) > 0 {
		oldest := f.pending[0].Completed
		work.Floor = min(work.Floor, idOf(oldest))
		if idOf(oldest) == f.first {
			work.Keep = append(work.Keep, oldest.Manifest)
		}
	}
	if Active(r) && idOf(newest(r)) < r.FirstCheckpoint && !sweepsErasure(r) {
		// The attempt's first checkpoint may build on the files of followers that only an earlier leader knew.
		work.Followers = checkpoint.AnyFollowers
	}
	return work
}

// endedWhileFollowed reports whether a job may have ended with files for or of followers under its last checkpoint.
// No later checkpoint will come to make them garbage.
func endedWhileFollowed(r *weirpb.JobRecord) bool {
	// A record that keeps only one checkpoint cannot tell whether the one before was followed.
	return !Active(r) && (RetentionOf(r.Spec).Checkpoints == 1 || slices.ContainsFunc(r.Retained, func(c *weirpb.Completed) bool { return c.Barrier.Followed }))
}

// followerStatus describes the followers of a successor.
func (a *attempt) followerStatus() *weirpb.FollowerStatus {
	f, now := a.following, a.cluster.now()
	s := &weirpb.FollowerStatus{
		Taskmanagers: slices.Compact(slices.Sorted(slices.Values(a.hostIDs()))), Loaded: a.leastFollowed((*weirpb.Following).GetSaved) != 0,
		CheckpointsBehind: uint32(len(f.pending)), Behind: durationpb.New(f.lag(now)),
	}
	if s.Loaded {
		return s
	}
	for _, w := range a.workers {
		s.TotalBytes, s.DoneBytes = s.TotalBytes+w.following.GetTotalBytes(), s.DoneBytes+w.following.GetDoneBytes()
	}
	if s.DoneBytes > 0 {
		s.Left = durationpb.New(time.Duration(float64(now.Sub(f.began)) * float64(s.TotalBytes-s.DoneBytes) / float64(s.DoneBytes)))
	}
	return s
}

// describeFollowers adds the job's followers and its standby to its status.
func (j *job) describeFollowers(s *weirpb.JobStatus) {
	s.StoppedFirst = j.stoppedFirst
	f := j.successor.followers()
	if f != nil && !f.standby {
		s.Followers = j.successor.followerStatus()
	}
	switch {
	case f != nil && f.standby:
		s.Standby = j.successor.followerStatus()
	case j.record.Spec.Standby && Active(j.record):
		s.Standby = &weirpb.FollowerStatus{Obstacle: j.whyNoStandby()}
	}
}
