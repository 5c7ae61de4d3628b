package stream_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/taskmanager/local"
)

// digest is an accumulator that depends on the order of its records, and can be merged. Its Scale is one less than a power of 31.
type digest struct{ Hash, Scale uint64 }

func (d digest) add(v visit) digest { return d.merge(digest{uint64(v.ID), 30}) }
func (d digest) merge(next digest) digest {
	return digest{d.Hash*(next.Scale+1) + next.Hash, (d.Scale+1)*(next.Scale+1) - 1}
}

type digested struct {
	Key, End int
	digest
}

// digestJob digests the visits of one split in tumbling windows.
type digestJob struct {
	in     *topic[visit]
	out    book[digested]
	late   book[visit]
	size   int
	merges atomic.Int64
	slow   atomic.Bool
	// broken makes every merge panic.
	broken atomic.Bool
}

func (j *digestJob) build(job *stream.Job) {
	late := stream.NewSide[visit](job)
	w := stream.KeyBy(stream.Read(job, "in", j.in.source).WithEventTime(visit.time), visit.key).Window(stream.Tumbling(micros(j.size))).LateTo(late)
	merge := func(a, b digest) digest {
		j.merges.Add(1)
		if j.broken.Load() {
			panic("cannot merge")
		}
		if j.slow.Load() {
			time.Sleep(50 * time.Millisecond)
		}
		return a.merge(b)
	}
	stream.Map(stream.AggregateWindows(w, "digest", digest.add, merge), func(w stream.Window[int, digest]) digested {
		return digested{w.Key, int(w.End.UnixMicro()), w.Value}
	}).Write("out", j.out.sink())
	late.Stream().Write("late", j.late.sink())
}

// check demands that each visit is either late or in its window, in the order of the input.
func (j *digestJob) check(t *testing.T, visits []visit) {
	late, windows, latest := map[visit]bool{}, map[[2]int]digest{}, 0
	for _, v := range j.late.all() {
		late[v] = true
	}
	for _, v := range visits {
		end := (v.At/j.size + 1) * j.size
		if id := [2]int{v.Key, end}; !late[v] {
			windows[id] = windows[id].add(v)
		} else if end > latest {
			t.Fatalf("%+v was called late, though its window was open", v)
		}
		latest = max(latest, v.At)
	}
	var want []digested
	for id, d := range windows {
		want = append(want, digested{id[0], id[1], d})
	}
	same(t, j.out.all(), want)
}

func TestCombiningChangesNoResultThroughCrashesAndRescales(t *testing.T) {
	forSeeds(t, func(t *testing.T, random *rand.Rand) {
		// Half of the visits have one key, the others push each other out of their slots, and some are far behind.
		var visits []visit
		for id := range 24_000 {
			visits = append(visits, visit{Key: random.IntN(2) * random.IntN(1500), ID: id, At: 4000 + id - random.IntN(50)/49*random.IntN(4000)})
		}
		j, r := &digestJob{in: newTopic[visit](1), size: 1500}, newRig(t, 2*time.Millisecond)
		for i, part := range slices.Collect(slices.Chunk(visits, len(visits)/4)) {
			r.backend = weirpb.Backend(1 + i%2)
			r.start(2+random.IntN(3), j.build)
			before := j.out.len()
			j.in.add(0, part...)
			r.until("more is committed", func() bool { return j.out.len() > before })
		}
		j.in.close()
		r.start(2, j.build)
		r.finish()
		j.check(t, visits)
	})
}

// startMerging starts a job whose keys all have an accumulator in a checkpoint. It returns all visits, of which the job has had 1000.
func startMerging(t *testing.T) (j *digestJob, r *rig, visits []visit) {
	for id := range 3000 {
		visits = append(visits, visit{Key: id % 1000, ID: id, At: id})
	}
	j, r = &digestJob{in: newTopic[visit](1), size: 10_000}, newRig(t, time.Hour)
	j.in.add(0, visits[:1000]...)
	r.start(2, j.build)
	r.until("each key has an accumulator", j.in.drained)
	r.checkpoint(weirpb.Barrier_ALIGNED)
	return j, r, visits
}

func TestAFailureOnCombinedRecordsIsReplayedWithSingleOnes(t *testing.T) {
	j, r, visits := startMerging(t)
	j.broken.Store(true)
	j.in.add(0, visits[1000:]...)
	j.in.close()
	if failure, _ := errors.AsType[local.FailureError](r.attempt.Wait()); failure.GetSkip() != "" {
		t.Errorf("the failure offers to skip several records: %v", failure)
	}
	r.replay(2, j.build)
	r.finish()
	j.check(t, visits)
}

func TestCombinedRecordsThatABarrierOvertookAreRestoredAndNeverSkipped(t *testing.T) {
	t.Parallel()
	j, r, visits := startMerging(t)
	j.slow.Store(true)
	j.in.add(0, visits[1000:]...)
	r.until("parts are merged", func() bool { return j.merges.Load() > 0 })
	r.checkpoint(weirpb.Barrier_PERIODIC)
	if r.inFlight() == 0 {
		t.Fatal("the checkpoint overtook nothing")
	}
	r.crash()
	j.slow.Store(false)
	j.in.close()

	j.broken.Store(true)
	r.start(3, j.build)
	r.replay(3, j.build)
	err := r.attempt.Wait()
	mentions(t, err, "cannot merge", "none of them can be skipped", "`weir upgrade`")
	if failure, _ := errors.AsType[local.FailureError](err); failure.GetSkip() != "" || r.run.Restarts(err, nil) {
		t.Errorf("the job may go on without the records: %v", failure)
	}

	j.broken.Store(false)
	r.run.Upgrade(plan.Drops{})
	r.start(3, j.build)
	r.finish()
	j.check(t, visits)
}
