package simulation

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/survivor"
)

// With no other fault, a leader may die or be deposed at any moment, and the job finishes in its first attempt.
func TestAChangeOfLeaderStartsNoAttempt(t *testing.T) {
	tally := make(map[string]int)
	for seed := uint64(1); seed <= 100; seed++ {
		var story []string
		w := newWorld(rand.New(rand.NewPCG(seed, 1)), func(line string) { story = append(story, line) }, tally)
		w.elect()
		w.keepStaffed()
		w.submit("job", 300, w.newSpec(3, 50*time.Millisecond+w.upTo(time.Second)))
		w.run(time.Second)
		for w.elapsed < 20*time.Second {
			switch l := w.current(); {
			case l == nil:
			case w.rng.IntN(2) == 0:
				l.commandsLeft = 1 + w.rng.IntN(6)
			default:
				w.savepoint("job", "here", weirpb.Barrier_ALIGNED)
				w.run(w.upTo(100 * time.Millisecond))
				l.die()
			}
			w.run(w.upTo(4 * time.Second))
		}
		if l := w.current(); l != nil {
			l.commandsLeft = 0
		}
		w.await("the job does not finish", func() bool { return w.records["job"].State == weirpb.JobState_FINISHED })
		if r := w.records["job"]; r.Attempt != 1 || r.FailuresTotal != 0 || slices.Min(w.jobs[r.Run].output[:]) != 300 {
			t.Fatalf("seed %d ends in attempt %d with the output %v, after:\n%s", seed, r.Attempt, w.jobs[r.Run].output, strings.Join(story, "\n"))
		}
	}
	if tally["worker adopted with a checkpoint in flight"] == 0 {
		t.Errorf("no checkpoint was in flight: %v", tally)
	}
}

// countCommand kills a leader that has sent its last command.
func (l *leader) countCommand(order *weirpb.Order) {
	if order.GetCommand() == nil || l.commandsLeft == 0 {
		return
	}
	l.commandsLeft--
	if l.commandsLeft == 0 {
		l.die()
	}
}

// isolate cuts a TaskManager off from every leader for a while. Its workers run on.
func (t *taskmanager) isolate(d time.Duration) {
	t.isolatedUntil = t.w.elapsed + d
	if s := t.stream; s != nil {
		s.up.cut, s.down.cut = true, true
	}
}

// keepSurvivors ends the workers that are not deployed, once the stream has ended.
func (t *taskmanager) keepSurvivors() {
	for _, w := range t.workers {
		if w.notes.Deployed() {
			w.notes.SetLeaderless(true)
			w.restrain()
		} else {
			w.stop()
		}
	}
	t.workers = slices.DeleteFunc(t.workers, func(w *worker) bool { return !w.notes.Deployed() })
}

func (t *taskmanager) reportSurvivors() {
	for i, w := range t.workers {
		w.id = survivor.FirstID + uint64(i)
		t.report(&weirpb.Report{Worker: w.id, Report: &weirpb.Report_Survivor{Survivor: w.notes.Survivor()}})
		if w.notes.Gone() {
			t.w.tally["survivor had exited"]++
		}
	}
	t.workers = slices.DeleteFunc(t.workers, func(w *worker) bool { return w.notes.Gone() })
}

// relay is the TaskManager's handling of a report about a worker.
func (w *worker) relay(report *weirpb.Report) {
	if !slices.Contains(w.host.workers, w) {
		return // Its id may be another's by now.
	}
	w.notes.Report(report)
	report.Worker = w.id
	w.host.report(report)
	w.restrain()
}

func (w *worker) tell(command *weirpb.Command) {
	w.w.carry(&w.commands, &w.process, func() { w.obey(command) })
}

func (w *worker) restrain() {
	command, mustEnd := w.notes.Restrain()
	if command != nil {
		w.tell(command)
	}
	if mustEnd {
		w.notes.End("its stage was full")
		w.stop()
		w.w.after(0, &w.host.process, func() { w.host.exited(w, "exit status 0") })
	}
}

func (w *worker) adopt() {
	w.notes.SetLeaderless(false)
	w.restrain()
	w.w.tally["worker adopted"]++
	if s := w.notes.Survivor(); s.Trigger.GetCheckpoint() > s.Complete {
		w.w.tally["worker adopted with a checkpoint in flight"]++
	}
}

// checkVersion checks that a checkpoint that has just been recorded was taken by the version in the record, in an
// attempt that no leader has given up.
func (j *job) checkVersion(r *weirpb.JobRecord) {
	if slices.ContainsFunc(r.Failures, func(i *weirpb.Incident) bool { return i.Attempt == r.Attempt }) {
		violated("attempt %d records a checkpoint after its failure", r.Attempt)
	}
	parts, _, _ := j.w.readCheckpoint(r.Run, newest(r).Manifest)
	if want := versionOf(r.Spec.Program).number; len(parts) > 0 && parts[0].version != want {
		violated("a checkpoint of version %d is recorded for version %d", parts[0].version, want)
	}
}
