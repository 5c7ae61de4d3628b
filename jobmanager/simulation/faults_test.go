package simulation

import (
	"cmp"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
)

// A disturbance is a fault, or a request about a job. It reports whether it found a victim.
type disturbance struct {
	name string
	do   func(w *world, job string) bool
}

const longFault = 8 * time.Second

var disturbances = []disturbance{
	{"kill a leader", toLeader((*leader).die)},
	{"pause a leader", toLeader(func(l *leader) { l.w.pause(&l.process, l.w.upTo(longFault)) })},
	{"terminate a leader", toLeader((*leader).handOver)},
	{"kill a leader between two commands", toLeader(func(l *leader) { l.commandsLeft = 1 + l.w.rng.IntN(4) })},
	{"depose a leader", toLeader(func(l *leader) { l.w.elect() })},

	{"kill a TaskManager", toTaskManager((*taskmanager).die)},
	{"terminate a TaskManager", toTaskManager((*taskmanager).leave)},
	{"freeze a TaskManager", toTaskManager(func(t *taskmanager) { t.freeze(t.w.upTo(longFault)) })},
	{"fill a disk", toTaskManager(func(t *taskmanager) {
		t.diskFull = true
		t.w.after(t.w.upTo(longFault), nil, func() { t.diskFull = false })
	})},
	{"leave a disk too small for good", toTaskManager((*taskmanager).tightenDisk)},
	{"cut two TaskManagers apart for good", toTaskManager(func(t *taskmanager) { t.cutFrom(pick(t.w, t.w.taskmanagers).id) })},
	{"cut a TaskManager off from all leaders", toTaskManager(func(t *taskmanager) { t.isolate(t.w.upTo(2 * longFault)) })},
	{"cut a stream one way", toTaskManager(func(t *taskmanager) {
		if s := t.stream; s != nil {
			pick(t.w, []*pipe{&s.up, &s.down}).cut = true
		}
	})},

	{"crash a worker", toWorker((*worker).crash)},
	{"freeze a worker", toWorker(func(w *worker) { w.w.pause(&w.process, w.w.upTo(longFault)) })},
	{"fail a worker", toWorker(func(w *worker) {
		w.fail(pick(w.w, []weirpb.Failure_Kind{weirpb.Failure_JOB, weirpb.Failure_RETRYABLE, weirpb.Failure_PEER}), "injected")
	})},
	{"block a worker", toWorker(func(w *worker) { w.blocked = cmp.Or(w.blocked, pick(w.w, blockages)) })},
	{"fill a stage", toWorker(func(w *worker) {
		w.send(&weirpb.Event{Event: &weirpb.Event_OutputWaits{}})
		w.send(&weirpb.Event{Event: &weirpb.Event_StageFull{StageFull: true}})
		w.w.after(w.w.upTo(300*time.Millisecond), &w.process, func() { w.send(&weirpb.Event{Event: &weirpb.Event_StageFull{}}) })
	})},

	{"fail a follower", toFollower(func(f *follower) {
		f.fail(pick(f.w.w, []weirpb.Failure_Kind{weirpb.Failure_JOB, weirpb.Failure_RETRYABLE, weirpb.Failure_FATAL}), "injected")
	})},
	{"crash a follower", toFollower(func(f *follower) { f.w.crash() })},
	{"crowd a follower out", toFollower((*follower).crowdOut)},
	{"stall followers", stall("follows", "saves")},
	{"ask for a standby", always(func(w *world, job string) { w.setStandby(job, !w.chance(4)) })},

	{"lose files of a checkpoint", (*world).loseState},
	{"stall etcd", stall("etcd", "answers")},
	{"stall storage", stall("uploads", "manifests", "marks", "restores", "audits", "vets")},
	{"stall mirrors", stall("mirrors")},
	{"stall deletes", stall("deletes")},
	{"stall exports", stall("exports")},
	{"stall edits", stall("edits")},
	{"stall commits", stall("commits")},

	{"ask for a savepoint", always(func(w *world, job string) {
		w.savepoint(job, pick(w, []string{"here", "here", "unwritable"}), weirpb.Barrier_ALIGNED)
	})},
	{"ask to stop", always(func(w *world, job string) {
		kinds := []weirpb.Barrier_Kind{weirpb.Barrier_STOP, weirpb.Barrier_STOP, weirpb.Barrier_STOP, weirpb.Barrier_FINAL}
		w.savepoint(job, pick(w, []string{"here", "here", "unwritable"}), pick(w, kinds))
	})},
	{"ask to rescale", always(func(w *world, job string) { w.rescale(job, 1+w.rng.IntN(3)) })},
	{"ask to autoscale", always(func(w *world, job string) { w.autoscale(job, pick(w, []string{"1..3", "2..4"}), 3*w.rng.Float64()) })},
	{"ask to upgrade", always(func(w *world, job string) {
		w.upgrade(job, pick(w, []string{"sound", "sound", "old", "buggy", "incompatible", "blocks-in-" + string(pick(w, blockages))}))
	})},
	{"ask to edit", always(func(w *world, job string) { w.edit(job, w.chance(3)) })},
	{"ask to roll back", always((*world).rollBackSomewhere)},
	{"ask to resubmit", always((*world).resubmit)},
	{"ask to cancel", always((*world).cancel)},
	{"ask to resume", always(func(w *world, job string) { w.resume(job) })},
}

func pick[T any](w *world, among []T) T { return among[w.rng.IntN(len(among))] }

func always(do func(*world, string)) func(*world, string) bool {
	return func(w *world, job string) bool {
		do(w, job)
		return true
	}
}

func toOneOf[T any](victims func(*world) []T, do func(T)) func(*world, string) bool {
	return func(w *world, _ string) bool {
		all := victims(w)
		if len(all) > 0 {
			do(pick(w, all))
		}
		return len(all) > 0
	}
}

func toLeader(do func(*leader)) func(*world, string) bool {
	return toOneOf(func(w *world) []*leader { return w.leaders }, do)
}

func toTaskManager(do func(*taskmanager)) func(*world, string) bool {
	return toOneOf(func(w *world) []*taskmanager { return w.taskmanagers }, do)
}

func toWorker(do func(*worker)) func(*world, string) bool { return toOneOf((*world).workers, do) }

func stall(gates ...string) func(*world, string) bool {
	return always(func(w *world, _ string) {
		gate := pick(w, gates)
		w.hold(gate)
		w.after(w.upTo(longFault), nil, func() { w.release(gate) })
	})
}
