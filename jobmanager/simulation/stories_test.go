package simulation

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
)

var update = flag.Bool("update", false, "rewrite the transcripts in testdata")

// In a story, a line that starts with ">" is a command, and the indented lines
// after it are what the leader then does. A command that starts with ">>" is
// played without a transcript. A tenth of a second passes after each.
func TestStories(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txt")
	if len(paths) == 0 {
		t.Fatal("no stories")
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			got := play(string(want))
			if *update {
				if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			} else if got != string(want) {
				t.Errorf("the story went otherwise:\n%s", got)
			}
		})
	}
}

func play(story string) (transcript string) {
	var out strings.Builder
	defer func() {
		if r := recover(); r != nil {
			transcript = out.String() + fmt.Sprintf("  BROKEN: %v\n", r)
		}
	}()
	w := newWorld(nil, nil, make(map[string]int))
	w.elect()
	for line := range strings.Lines(story) {
		if strings.HasPrefix(line, "  ") {
			continue
		}
		out.WriteString(line)
		if words := strings.Fields(line); strings.HasPrefix(line, ">") {
			w.log = func(line string) { out.WriteString("  " + line + "\n") }
			if words[0] == ">>" {
				w.log = nil
			}
			w.perform(words[1], words[2:])
			w.run(100 * time.Millisecond)
		}
	}
	return out.String()
}

func (w *world) perform(command string, args []string) {
	number := func(i int) int { return must(strconv.Atoi(args[i])) }
	switch command {
	case "wait":
		w.run(must(time.ParseDuration(args[0])))
	case "hold":
		w.hold(args[0])
	case "release":
		w.release(args[0])
	case "status":
		w.logf("%s", describeStatus(must(w.current().cluster.Status(args[0]))))
	case "pebble":
		w.backend, w.subtaskBytes = weirpb.Backend_PEBBLE, largeState
	case "mirrors":
		w.logf("%s", describeMirrors(must(w.current().cluster.Status(args[0]))))
	case "output":
		w.logf("%d records of each partition", slices.Min(w.jobs[w.records[args[0]].Run].output[:]))
	case "taskmanager":
		w.startTaskManager(args[0], uint32(number(1)))
	case "submit": // NAME PARALLELISM RECORDS INTERVAL
		w.submit(args[0], number(2), w.newSpec(number(1), must(time.ParseDuration(args[3]))))
	case "savepoint":
		w.savepoint(args[0], args[1], weirpb.Barrier_ALIGNED)
	case "stop":
		w.savepoint(args[0], args[1], weirpb.Barrier_STOP)
	case "drain":
		w.savepoint(args[0], args[1], weirpb.Barrier_FINAL)
	case "rescale":
		w.rescale(args[0], number(1))
	case "autoscale": // NAME MIN..MAX LOAD
		w.autoscale(args[0], args[1], must(strconv.ParseFloat(args[2], 64)))
	case "load":
		w.setLoad(args[0], must(strconv.ParseFloat(args[1], 64)))
	case "why-parallelism":
		w.logf("%s", must(w.current().cluster.Status(args[0])).AutoscaleReason)
	case "upgrade":
		w.upgrade(args[0], args[1:]...)
	case "rollback": // NAME CHECKPOINT
		w.rollBack(args[0], uint64(number(1)))
	case "edit", "erase":
		w.edit(args[0], command == "erase")
	case "submit-scheduled": // NAME INTERVAL EVERY
		w.submitScheduled(args[0], must(time.ParseDuration(args[1])), must(time.ParseDuration(args[2])))
	case "next-day":
		w.passDay()
	case "enlarge":
		w.enlarge(args[0])
	case "standby":
		w.setStandby(args[0], true)
	case "follower-time": // DURATION for each checkpoint
		w.followerTime = must(time.ParseDuration(args[0]))
	case "cancel":
		w.cancel(args[0])
	case "resume":
		w.resume(args[0], args[1:]...)
	case "delete":
		w.remove(args[0])
	case "resubmit":
		w.resubmit(args[0])
	case "lose-state":
		w.loseState(args[0])
	case "kill-leader-after": // COMMANDS
		w.current().commandsLeft = number(0)
	case "elect":
		w.elect()
	default:
		w.inject(command, args)
	}
}

func (w *world) inject(fault string, args []string) {
	if len(args) == 0 {
		w.injectIntoLeader(fault)
		return
	}
	t := w.taskmanagers[slices.IndexFunc(w.taskmanagers, func(t *taskmanager) bool { return t.id == args[0] })]
	switch fault {
	case "kill":
		t.die()
	case "terminate":
		t.leave()
	case "freeze":
		t.freeze(time.Hour)
	case "isolate": // TASKMANAGER DURATION
		t.isolate(must(time.ParseDuration(args[1])))
	case "lose-orders":
		t.stream.down.cut = true
	case "fill-disk":
		t.diskFull = true
	case "tighten-disk":
		t.tightenDisk()
	case "cut":
		t.cutFrom(args[1])
	case "crash-worker":
		t.workers[0].crash()
	case "fail-follower":
		t.workers[len(t.workers)-1].follower.fail(weirpb.Failure_Kind(weirpb.Failure_Kind_value[args[1]]), strings.Join(args[2:], " "))
	case "crowd-out-follower":
		t.workers[len(t.workers)-1].follower.crowdOut()
	case "block-worker":
		t.workers[0].blocked = blockage(args[1])
	case "freeze-worker":
		w.pause(&t.workers[0].process, time.Hour)
	case "fail-restored-record":
		t.workers[0].send(&weirpb.Event{Event: &weirpb.Event_Failure{Failure: &weirpb.Failure{Kind: weirpb.Failure_JOB, Message: "a call failed", Restored: true}}})
	case "reject-record":
		t.workers[0].failWith(&weirpb.Failure{Kind: weirpb.Failure_FATAL, Message: args[1] + " is not a number", Skip: args[1]})
	case "fail-worker":
		t.workers[0].fail(weirpb.Failure_Kind(weirpb.Failure_Kind_value[args[1]]), strings.Join(args[2:], " "))
	default:
		panic("no such command: " + fault)
	}
}

func (w *world) injectIntoLeader(fault string) {
	switch l := w.current(); fault {
	case "kill-leader":
		l.die()
	case "terminate-leader":
		l.handOver()
	case "forget-last-checkpoint": // as a restored backup of etcd does
		for _, r := range w.records {
			r.Retained = r.Retained[:len(r.Retained)-1]
		}
	default:
		panic("no such command: " + fault)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
