package simulation

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

// A follower does what worker.proto asks of a worker that follows. The simulated job's keyed state is a count of
// the records of each partition, so it must always equal the positions.
type follower struct {
	w      *worker
	follow *weirpb.Follow
	leader *leader

	queue           []*weirpb.File
	latest          *weirpb.File
	counts          positions
	edits           []string
	applied, saved  uint64
	file            string // of the last save
	working, failed bool
	// deployed is set once the worker has its Deploy. It is called when the follower has nothing left to do.
	deployed func()
}

// enlarge gives a job enough state to be worth followers.
func (w *world) enlarge(name string) {
	if r := w.records[name]; r != nil {
		w.jobs[r.Run].stateBytes = 10 << 20
	}
}

// chooseFollowers decides for a seed which jobs are large or start with a standby, and how slow followers are.
func (w *world) chooseFollowers(names []string) {
	w.followerTime = pick(w, []time.Duration{0, 100 * time.Millisecond, time.Second})
	for _, name := range names {
		if w.rng.IntN(2) == 0 {
			w.enlarge(name)
		}
		if w.rng.IntN(3) == 0 {
			w.setStandby(name, true)
		}
	}
}

func (w *world) setStandby(name string, standby bool) {
	w.ask("standby", func(c *lifecycle.Cluster) error {
		return c.Rescale(name, c.Record(name).GetSpec().GetParallelism(), &standby, nil)
	})
}

func toFollower(do func(*follower)) func(*world, string) bool {
	return toOneOf(func(w *world) (all []*follower) {
		for _, worker := range w.workers() {
			if worker.follower != nil && worker.deploy == nil {
				all = append(all, worker.follower)
			}
		}
		return all
	}, do)
}

func (l *leader) noteFollowers(order *weirpb.Order) {
	if follow := order.GetCommand().GetFollow(); follow != nil && l == l.w.current() {
		l.w.jobs[follow.Expected.Run].followers = follow.Name
	}
}

func (w *worker) startFollowing(follow *weirpb.Follow) {
	if w.follower != nil || w.deploy != nil {
		violated("%s is told to follow twice, or after it was deployed", w.address)
	}
	f := &follower{w: w, follow: follow}
	if s := w.host.stream; s != nil {
		f.leader = s.leader
	}
	w.follower = f
	w.w.every(time.Second, &w.process, f.report)
	f.add(follow.Expected.Restore.Manifest)
}

func (f *follower) add(manifest *weirpb.File) {
	f.queue, f.latest = append(f.queue, manifest), manifest
	f.work()
}

// handOver calls restore once the follower, which may be nil, has caught up with the worker's Deploy or failed.
func (f *follower) handOver(restore func()) {
	if f == nil {
		restore()
		return
	}
	f.deployed = restore
	if from := f.w.deploy.Restore; !proto.Equal(from.Manifest, f.latest) {
		f.queue = append(f.queue, from.Manifest)
	}
	if len(f.queue) > 0 {
		f.w.w.tally["follower's last catch-up"]++
	}
	f.work()
}

// work takes the next step, unless one is under way.
func (f *follower) work() {
	w := f.w.w
	step := func(gate string, takes time.Duration, do func()) {
		f.working = true
		w.after(takes, &f.w.process, func() {
			w.step(gate, &f.w.process, func() {
				f.working = false
				do()
				f.report()
				f.work()
			})
		})
	}
	switch {
	case f.working:
	case !f.failed && f.deployed == nil && f.saved < f.applied:
		step("saves", 0, f.save)
	case !f.failed && len(f.queue) > 0:
		step("follows", w.followerTime, f.apply)
	case f.deployed != nil:
		f.working = true
		f.deployed()
	}
}

func (f *follower) apply() {
	manifest, folder := f.queue[0], f.w.w.storage[f.follow.Expected.Run]
	f.queue = f.queue[1:]
	if f.w.w.chance(20) {
		f.fail(weirpb.Failure_RETRYABLE, "a file is damaged")
		return
	}
	id, _ := checkpoint.IDOf(manifest.Name)
	if f.applied == 0 {
		parts, _, err := f.w.w.readCheckpoint(f.follow.Expected.Run, manifest)
		if err != nil {
			f.miss(manifest)
			return
		}
		f.counts, f.edits, f.applied = positionsOf(parts), parts[0].edits, id
		return
	}
	if folder[manifest.Name] == nil {
		f.miss(manifest)
		return
	}
	for _, file := range folder[manifest.Name].manifest.Parts {
		o := folder[file.Name]
		if o == nil || o.part.since != f.applied || folder[o.part.changes] == nil {
			f.miss(manifest)
			return
		}
		for p, n := range folder[o.part.changes].changes {
			f.counts[p] += n
		}
	}
	f.applied = id
}

// miss fails a follower that cannot read a checkpoint. That may happen only to one that no leader counts on.
func (f *follower) miss(manifest *weirpb.File) {
	w, e := f.w.w, f.follow.Expected
	if l := w.current(); l != nil && l == f.leader && w.jobs[e.Run].followers == f.follow.Name {
		if s, err := l.cluster.Status(e.Job); err == nil && s.Run == e.Run && s.Followers.GetCheckpointsBehind()+s.Standby.GetCheckpointsBehind() > 0 {
			violated("the followers of %s cannot read %s", e.Job, manifest.Name)
		}
	}
	f.fail(weirpb.Failure_RETRYABLE, "a file is gone")
}

func (f *follower) save() {
	e, w := f.follow.Expected, f.w.w
	name := checkpoint.FileName(f.applied, e.Attempt, f.follow.Name+f.w.address)
	w.put(e.Run, name, &object{})
	if w.storage[e.Run][f.file] != nil {
		w.delete(e.Run, []string{f.file})
	}
	f.file, f.saved = name, f.applied
}

func (f *follower) report() {
	if f.deployed == nil && !f.failed {
		const total = 10 << 20
		report := &weirpb.Following{Applied: f.applied, Saved: f.saved, TotalBytes: total, DoneBytes: total / 4, Headway: f.working && f.w.w.followerTime > 0}
		f.w.send(&weirpb.Event{Event: &weirpb.Event_Following{Following: report}})
	}
}

func (f *follower) fail(kind weirpb.Failure_Kind, message string) {
	f.failed = true
	f.w.send(&weirpb.Event{Event: &weirpb.Event_Following{Following: &weirpb.Following{Failure: &weirpb.Failure{Kind: kind, Message: message}}}})
}

func (f *follower) crowdOut() {
	w, t := f.w, f.w.host
	w.dead = true
	w.relay(&weirpb.Report{Report: &weirpb.Report_Exited{Exited: &weirpb.Exited{CrowdedOut: true}}})
	if t.stream != nil {
		t.workers = slices.DeleteFunc(t.workers, func(other *worker) bool { return other == w })
	}
}

// takeOver has a worker that has restored build on its follower's file, and checks the follower's state.
func (w *worker) takeOver(restored []*part) {
	f := w.follower
	w.follower = nil
	switch {
	case f == nil:
		return
	case f.failed:
		w.w.tally["follower's state was not used"]++
		return
	case f.counts != positionsOf(restored):
		violated("a follower takes over with the state %v at the positions %v", f.counts, positionsOf(restored))
	}
	w.w.tally["follower took over"]++
	if r := w.w.records[w.deploy.Job]; r.GetSpec().GetStandby() && r.Setbacks > 0 {
		w.w.tally["standby took over"]++
	}
	for _, mine := range w.parts {
		if mine != nil {
			mine.files, mine.edits = nil, f.edits
		}
		if mine != nil && f.file != "" {
			mine.files = []string{f.file}
		}
	}
}

// tallyFollowersFiles counts a recorded checkpoint that builds on a follower's file.
func (w *world) tallyFollowersFiles(r *weirpb.JobRecord) {
	_, names, _ := w.readCheckpoint(r.Run, newest(r).Manifest)
	if slices.ContainsFunc(names, func(name string) bool { return checkpoint.WrittenBy(checkpoint.AnyFollowers, name) }) {
		w.tally["follower's file was checkpointed"]++
	}
}

func describeFollowers(s *weirpb.FollowerStatus) string {
	switch {
	case s.GetObstacle() != "":
		return "is missing: " + s.Obstacle
	case !s.GetLoaded():
		return fmt.Sprintf("on %v at %d of %d MiB, %v left", s.GetTaskmanagers(), s.GetDoneBytes()>>20, s.GetTotalBytes()>>20, s.GetLeft().AsDuration().Round(time.Second))
	}
	return fmt.Sprintf("on %v, %d checkpoints and %v behind", s.Taskmanagers, s.CheckpointsBehind, s.Behind.AsDuration().Round(time.Second))
}
