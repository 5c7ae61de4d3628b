package simulation

import (
	"flag"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

var (
	seeds   = flag.Uint64("seeds", 2000, "how many seeds to simulate")
	oneSeed = flag.Uint64("seed", 0, "replay this seed alone, and log what happens")
)

func TestSeeds(t *testing.T) {
	tally := make(map[string]int)
	if *oneSeed != 0 {
		if err := simulate(*oneSeed, func(line string) { t.Log(line) }, tally); err != nil {
			t.Fatal(err)
		}
		return
	}
	for seed := uint64(1); seed <= *seeds; seed++ {
		if err := simulate(seed, nil, tally); err != nil {
			t.Fatalf("-seed %d: %v", seed, err)
		}
	}
	t.Log(tally)
	expected := []string{
		"worker adopted", "worker adopted with a checkpoint in flight", "worker suspended", "survivor stopped", "survivor had exited",
		"follower took over", "standby took over", "follower's last catch-up", "follower's state was not used", "follower's file was checkpointed",
		"write lost", "answer lost", "write repeated", "write fenced", "commit repeated", "zombie worker", "file deleted", "handover done",
		"TaskManager released", "savepoint written", "stop done", "upgrade passed", "upgrade rolled back", "rescale", "cancel", "resume",
		"upgrade overdue", "rescale overdue", "worker met a bad disk", "worker met a cut",
		"autoscaling step", "only progress written", "lost file stored again", "obsolete run purged",
		"rollback passed", "rollback failed", "scheduled savepoint written", "scheduled savepoint failed", "scheduled savepoint deleted",
		"edit done", "edit failed", "edit asked for again", "edit rolled back", "edit kept unfinished commits", "ended job edited", "erasure done",
		"restart on a mirror", "mirror given up",
	}
	for _, d := range disturbances {
		expected = append(expected, d.name)
	}
	for _, name := range expected {
		if tally[name] == 0 {
			t.Errorf("%q never came about", name)
		}
	}
}

func TestASeedReplays(t *testing.T) {
	for seed := uint64(1); seed <= 20; seed++ {
		var sums [2]uint64
		for i := range sums {
			sum := fnv.New64()
			if err := simulate(seed, func(line string) { fmt.Fprintln(sum, line) }, make(map[string]int)); err != nil {
				t.Fatal(err)
			}
			sums[i] = sum.Sum64()
		}
		if sums[0] != sums[1] {
			t.Errorf("seed %d ran in two ways", seed)
		}
	}
}

func simulate(seed uint64, log func(string), tally map[string]int) (err error) {
	w := newWorld(rand.New(rand.NewPCG(seed, 0)), nil, tally)
	if log != nil {
		w.log = func(line string) { log(fmt.Sprintf("%7.3f %s", w.elapsed.Seconds(), line)) }
	}
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("at %v: %v", w.elapsed, r)
			if log != nil {
				if _, known := r.(violation); !known {
					panic(r)
				}
			}
		}
	}()
	w.chooseBackend()
	names := []string{"a", "b"}[:1+w.rng.IntN(2)]
	w.elect()
	w.keepStaffed()
	for _, name := range names {
		w.submit(name, 50+w.rng.IntN(150), w.newSpec(1+w.rng.IntN(3), time.Second+w.upTo(2*time.Second)))
	}
	w.run(100 * time.Millisecond)
	w.chooseFollowers(names)
	w.disturb(names)
	w.finish(names)
	return nil
}

// keepStaffed replaces the processes that have gone, after a while.
func (w *world) keepStaffed() {
	staff := func() {
		if l := w.current(); l == nil || l.pausedUntil > w.elapsed && w.chance(2) {
			w.elect()
		}
		for _, id := range []string{"x", "y", "z"} {
			if !slices.ContainsFunc(w.taskmanagers, func(t *taskmanager) bool { return t.id == id }) && !w.chance(2) {
				w.startTaskManager(id, 2)
			}
		}
	}
	staff()
	w.every(1500*time.Millisecond, nil, staff)
}

// disturb brings faults and requests. Each seed uses only some kinds, and often
// several at almost the same time, so that rare meetings come about.
func (w *world) disturb(names []string) {
	w.unruly = true
	chosen := slices.DeleteFunc(slices.Clone(disturbances), func(disturbance) bool { return w.chance(2) })
	for end := w.elapsed + 25*time.Second; w.elapsed < end && len(chosen) > 0; {
		w.run(w.upTo([]time.Duration{60 * time.Millisecond, 3 * time.Second}[w.rng.IntN(2)]))
		d, name := chosen[w.rng.IntN(len(chosen))], names[w.rng.IntN(len(names))]
		w.logf("== %s (%s)", d.name, name)
		if d.do(w, name) {
			w.tally[d.name]++
		}
	}
	w.unruly = false
	w.logf("== the faults end")
}

// finish plays an operator who resumes and mends jobs until all are done, and checks the result.
func (w *world) finish(names []string) {
	w.run(0) // The last request reaches the leader.
	w.await("the jobs do not finish", func() bool {
		// A write that is under way may start a job again.
		l := w.current()
		done := l != nil && l.cluster.Durable(l.cluster.Ticket())
		for _, name := range names {
			switch r := w.records[name]; {
			case r.Operation == nil && !lifecycle.Active(r) && newest(r).GetBarrier().GetKind() == weirpb.Barrier_FINAL &&
				(r.State == weirpb.JobState_FINISHED || r.State == weirpb.JobState_STOPPED || r.State == weirpb.JobState_CANCELED && w.committed(r)):
				continue
			case r.Operation == nil && w.blocked(r):
				w.upgrade(name)
			case r.Operation != nil || lifecycle.Active(r):
			case versionOf(r.Spec.Program).buggy:
				w.upgrade(name)
			default:
				w.resume(name)
			}
			done = false
		}
		return done
	})
	// What stragglers write after a job's last collection goes when a leader next takes over.
	w.passDay()
	w.run(12 * time.Second)
	if l := w.current(); l != nil {
		l.die()
	}
	w.run(2 * time.Second)
	for _, name := range names {
		r := w.records[name]
		j := w.jobs[r.Run]
		if !j.drained && slices.Min(j.output[:]) != j.length {
			violated("%s ends with the output %v, not %d of each", name, j.output, j.length)
		}
		w.checkNothingKeptTooLong(r)
		w.checkNoGarbage(r)
		w.remove(name)
	}
	w.await("something is left after the jobs are deleted", func() bool {
		files := 0
		for _, folder := range w.storage {
			files += len(folder)
		}
		return len(w.records)+len(w.workers())+w.mirrorCount()+files == 0
	})
}

func (w *world) committed(r *weirpb.JobRecord) bool {
	parts, _, _ := w.readCheckpoint(r.Run, newest(r).Manifest)
	return w.jobs[r.Run].output == positionsOf(parts)
}

func (w *world) await(complaint string, done func() bool) {
	for deadline := w.elapsed + 3*time.Minute; !done(); w.run(time.Second) {
		if w.elapsed > deadline {
			violated("%s", complaint)
		}
	}
}
