package main

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
)

// story shows p a job that waits, runs, checkpoints, fails and runs again, a second apart.
func story(p *progress) {
	job := &weirpb.JobStatus{Name: "count", Parallelism: 1, Submitted: timestamppb.New(time.Unix(0, 0))}
	read := func(n uint64) {
		job.Workers = []*weirpb.WorkerStatus{{Reported: job.Now, Stats: &weirpb.Stats{Tasks: []*weirpb.Stats_Task{{Source: true, RecordsIn: n}, {RecordsIn: 9 * n}}}}}
	}
	for second, change := range []func(){
		func() { job.State, job.WaitingFor = weirpb.JobState_PENDING, "1 more slot" },
		func() {
			job.State, job.WaitingFor, job.Attempt, job.Taskmanagers = weirpb.JobState_RUNNING, "", 1, []string{"a"}
			read(1000)
		},
		func() {
			job.CheckpointsCompleted = 1
			job.Retained = []*weirpb.Completed{{Barrier: &weirpb.Barrier{Checkpoint: 1}, StateBytes: 2048, Duration: durationpb.New(7 * time.Millisecond)}}
			read(3500)
		},
		func() { job.Troubles = []string{"upload: timeout 1"} },
		func() { job.Troubles = []string{"upload: timeout 2"} },
		func() {
			job.Attempt, job.FailuresTotal, job.Troubles = 2, 1, nil
			job.Failures = []*weirpb.Incident{{Attempt: 1, Failure: &weirpb.Failure{Message: "key \x1b[2J"}}}
			read(10)
		},
	} {
		job = proto.CloneOf(job)
		job.Now = timestamppb.New(time.Unix(int64(second), 0))
		change()
		p.show(job)
	}
}

func TestProgressAsPlainLines(t *testing.T) {
	var out strings.Builder
	story(&progress{screen: &screen{out: &out}})
	want := `count is PENDING, waiting for 1 more slot
count is RUNNING at parallelism 1 on a
count: 3,500 records read, 2,500 a second; checkpoint 1 saved 2.0 KiB in 7ms
count: retrying upload: timeout 1
count: attempt 1 ended: key \x1b[2J
count is RUNNING at parallelism 1 on a
`
	if out.String() != want {
		t.Errorf("got:\n%swant:\n%s", &out, want)
	}
}

func TestProgressOnATerminalFitsOneLine(t *testing.T) {
	var out strings.Builder
	story(&progress{screen: &screen{out: &out, width: func() int { return 30 }}})
	if want := "count is RUNNING at parallelism 1 on a\nRUNNING  5s  10 records read;"; !strings.HasSuffix(out.String(), want) {
		t.Errorf("got %q, want it to end in %q", &out, want)
	}
	if lines := strings.Count(out.String(), "\n"); lines != 5 {
		t.Errorf("left %d lines for 5 changes", lines)
	}
}

func TestLiveLineNeverErasesAJobsOutput(t *testing.T) {
	var out strings.Builder
	s := &screen{out: &out, width: func() int { return 80 }}
	for _, printed := range []string{"half", " a line\n"} {
		s.draw("live")
		_, _ = sharer{s, &out}.Write([]byte(printed))
	}
	s.draw("live")
	if want := "live\r\x1b[Khalf a line\nlive"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}

func TestEachTroubleOfATaskManagerIsShownOnce(t *testing.T) {
	upload := &weirpb.Trouble{Kind: weirpb.Trouble_STORAGE, Taskmanager: "tm", Action: "upload", Error: "timeout 1"}
	uploadAgain := &weirpb.Trouble{Kind: weirpb.Trouble_STORAGE, Taskmanager: "tm", Action: "upload", Error: "timeout 2"}
	commit := &weirpb.Trouble{Kind: weirpb.Trouble_COMMIT, Taskmanager: "tm", Operator: "out", Action: "commit", Position: "checkpoint 3", Error: "refused"}
	last := &weirpb.JobStatus{Name: "j", TroubleDetails: []*weirpb.Trouble{upload}}
	job := &weirpb.JobStatus{Name: "j", TroubleDetails: []*weirpb.Trouble{uploadAgain, commit}}

	got := newTroubles(last, job)
	if want := `j: retrying tm: operator "out": commit checkpoint 3: refused`; len(got) != 1 || got[0] != want {
		t.Errorf("got %q, want only %q", got, want)
	}
}
