package coordinator_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/coordinator"
	"github.com/weirstream/weir/internal/plan"
)

// Each line is an event, and after "=>" all that the coordinator then asks for.
// The job has two workers with one subtask each, and a checkpoint every 5 s.
var coordinatorStories = []struct {
	name     string
	restored weirpb.Barrier_Kind
	story    string
}{
	{"a new run checkpoints before anything else", 0, `
		want STOP
		running 0
		committed 0 0
		running 1
		committed 1 0 => barrier 10 PERIODIC
		ack 1 10
		ack 0 10      => store chk-10-3/manifest of part-0 part-1
		complete      => complete 10, barrier 11 STOP`},
	{"nothing starts until the restored commits are finished", weirpb.Barrier_PERIODIC, `
		running 0
		running 1
		committed 0 0
		wait 60
		committed 1 0
		wait 4
		wait 1        => barrier 10 PERIODIC`},
	{"one checkpoint is in flight, and stray acknowledgements do not count", weirpb.Barrier_PERIODIC, `
		recover
		wait 5        => barrier 10 PERIODIC
		ack 0 10
		ack 0 10
		ack 1 9
		ack 2 10
		wait 60
		ack 1 10      => store chk-10-3/manifest of part-0 part-1
		wait 60
		complete      => complete 10, barrier 11 PERIODIC`},
	{"a job ends when all have drained and committed", weirpb.Barrier_PERIODIC, `
		recover
		drained 0
		wait 5        => barrier 10 PERIODIC
		drained 1
		save 10       => complete 10, barrier 11 FINAL
		save 11       => complete 11
		committed 0 11
		committed 1 10
		wait 60
		committed 1 11 => ended`},
	{"a restored final checkpoint is only committed", weirpb.Barrier_FINAL, `
		drained 0
		drained 1
		recover       => ended`},
	{"a full stage pauses the sources and is emptied once for each commit", weirpb.Barrier_PERIODIC, `
		recover
		full 1        => pause true, barrier 10 PERIODIC
		save 10       => complete 10
		committed 0 10
		committed 1 10 => barrier 11 PERIODIC
		full 0
		empty 1
		empty 0       => pause false`},
	{"waiting output gets one checkpoint, once the sinks have only the last one's to write", weirpb.Barrier_PERIODIC, `
		recover
		output 1      => barrier 10 PERIODIC
		output 0
		save 10       => complete 10, barrier 11 PERIODIC
		output 0
		save 11       => complete 11
		committed 0 10
		committed 1 10 => barrier 12 PERIODIC
		save 12       => complete 12
		committed 0 12
		committed 1 12`},
	{"output that a checkpoint under way will take gets no other", weirpb.Barrier_PERIODIC, `
		recover
		output-after 1 9  => barrier 10 PERIODIC
		output-after 0 9
		save 10           => complete 10
		output-after 0 10 => barrier 11 PERIODIC
		committed 0 10
		committed 1 10
		output-after 0 11
		save 11           => complete 11, barrier 12 PERIODIC`},
	{"an attempt that only commits reads nothing and takes no checkpoint", weirpb.Barrier_STOP, `
		commit-only   => pause true
		want ALIGNED
		recover       => ended`},
}

func TestCoordinator(t *testing.T) {
	for _, s := range coordinatorStories {
		t.Run(s.name, func(t *testing.T) {
			attempt := coordinator.Attempt{
				Number: 3, Plan: plan.Compile(&weirpb.Plan{Operators: []*weirpb.Operator{{}}}), Parallelism: 2, Workers: 2, First: 10, Interval: 5 * time.Second,
			}
			if s.restored != 0 {
				attempt.Restored = &weirpb.Barrier{Checkpoint: 8, Kind: s.restored}
			}
			r := &reading{Coordinator: coordinator.New(attempt), now: time.Unix(1000, 0)}
			for line := range strings.Lines(strings.TrimSpace(s.story)) {
				event, want, _ := strings.Cut(line, "=>")
				r.tell(strings.Fields(event)...)
				if got := r.actions(); got != strings.TrimSpace(want) {
					t.Fatalf("%s\ngot %q", strings.TrimSpace(line), got)
				}
			}
		})
	}
}

// A reading is a story being told to a coordinator.
type reading struct {
	*coordinator.Coordinator
	now  time.Time
	want weirpb.Barrier_Kind
}

func (r *reading) tell(words ...string) {
	number := func(i int) int {
		n, _ := strconv.Atoi(words[i])
		return n
	}
	switch words[0] {
	case "wait":
		r.now = r.now.Add(time.Duration(number(1)) * time.Second)
	case "want":
		r.want = weirpb.Barrier_Kind(weirpb.Barrier_Kind_value[words[1]])
	case "commit-only":
		r.CommitOnly()
	case "complete":
		r.Complete()
	case "running":
		r.Observe(number(1), &weirpb.Event{Event: &weirpb.Event_Running{}})
	case "drained":
		r.Observe(number(1), &weirpb.Event{Event: &weirpb.Event_Drained{}})
	case "committed":
		r.Observe(number(1), &weirpb.Event{Event: &weirpb.Event_Committed{Committed: uint64(number(2))}})
	case "output":
		r.Observe(number(1), &weirpb.Event{Event: &weirpb.Event_OutputWaits{}})
	case "output-after":
		r.Observe(number(1), &weirpb.Event{Event: &weirpb.Event_OutputWaits{OutputWaits: &weirpb.OutputWaits{After: uint64(number(2))}}})
	case "full", "empty":
		r.Observe(number(1), &weirpb.Event{Event: &weirpb.Event_StageFull{StageFull: words[0] == "full"}})
	case "ack":
		ack := &weirpb.Ack{Subtask: uint32(number(1)), Checkpoint: uint64(number(2)), Part: &weirpb.File{Name: "part-" + words[1]}}
		r.Observe(0, &weirpb.Event{Event: &weirpb.Event_Ack{Ack: ack}})
	case "recover":
		for _, worker := range []string{"0", "1"} {
			r.tell("running", worker)
			r.tell("committed", worker, "0")
		}
	case "save":
		r.tell("ack", "0", words[1])
		r.tell("ack", "1", words[1])
		r.actions()
		r.Complete()
	default:
		panic(words[0])
	}
}

func (r *reading) actions() string {
	var all []string
	for action, ok := r.Next(r.now, r.want); ok; action, ok = r.Next(r.now, r.want) {
		switch c := action.Command.GetCommand().(type) {
		case *weirpb.Command_Trigger:
			all = append(all, fmt.Sprint("barrier ", c.Trigger.Checkpoint, " ", c.Trigger.Kind))
		case *weirpb.Command_Complete:
			all = append(all, fmt.Sprint("complete ", c.Complete))
		case *weirpb.Command_Pause:
			all = append(all, fmt.Sprint("pause ", c.Pause))
		default:
			text := "store " + action.Name + " of"
			for _, part := range action.Manifest.Parts {
				text += " " + part.Name
			}
			all = append(all, text)
		}
	}
	if r.Ended() {
		all = append(all, "ended")
	}
	return strings.Join(all, ", ")
}
