package jobmanager

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	weirpb "github.com/weirstream/weir/api/proto"
)

func (n *node) closeTransfer(request *weirpb.SubmitRequest) {
	must(n.CloseTransfer(n.Context(), &weirpb.Transfer{Folder: path.Dir(request.Program.Binary.Name)}))
}

func TestARefusedJobLeavesNothing(t *testing.T) {
	s := newSite(t)
	n := s.startLeader()
	n.addTaskManager()
	type request = weirpb.SubmitRequest
	args := func(args ...string) func(*request) { return func(r *request) { r.Program.Args = args } }
	for _, c := range []struct {
		change func(*request)
		code   codes.Code
		words  string
	}{
		{args("no-job"), codes.InvalidArgument, "calls stream.Main\npanic: oh no"},
		{args("mistake"), codes.InvalidArgument, "main.go:7"},
		{args("no-input"), codes.FailedPrecondition, "in.txt: no such file"},
		{args("panic"), codes.FailedPrecondition, "panic in op"},
		{args(strings.Repeat("x", maxSpecSize)), codes.InvalidArgument, "over the limit of 64 KiB"},
		{func(r *request) { r.Program.Platform = "darwin/arm64" }, codes.FailedPrecondition, "for darwin/arm64, but the TaskManagers run linux/amd64"},
		{func(r *request) { r.Name = "../job" }, codes.InvalidArgument, "cannot name a job"},
		{func(r *request) { r.Parallelism = maxParallelism + 1 }, codes.InvalidArgument, "from 1 to 512"},
		{func(r *request) { r.CheckpointInterval = durationpb.New(-time.Second) }, codes.InvalidArgument, "checkpoint interval"},
		{func(r *request) { r.DropState = []string{"op/a"} }, codes.InvalidArgument, "pass --from"},
		{func(r *request) { r.From = &weirpb.Location{Url: "file://" + t.TempDir()} }, codes.FailedPrecondition, "no snapshot there"},
		{func(r *request) { r.From = &weirpb.Location{Folder: "../elsewhere"} }, codes.FailedPrecondition, "not a name inside"},
	} {
		r := n.request("job")
		c.change(r)
		_, err := n.Submit(t.Context(), r)
		s.expectRefusal(err, c.code, c.words)
		if strings.Contains(fmt.Sprint(err), "goroutine") {
			t.Errorf("a stack trace: %v", err)
		}
		n.closeTransfer(r)
	}
	if jobs := must(n.ListJobs(t.Context(), &weirpb.ListJobsRequest{})).Jobs; len(jobs) > 0 {
		t.Errorf("jobs: %v", jobs)
	}
	if files := s.files(""); len(files) != 1 {
		t.Errorf("storage holds more than the cluster's marker: %v", files)
	}
}

func TestAJobFromSubmitToDelete(t *testing.T) {
	s := newSite(t)
	n := s.startLeader()
	n.addTaskManager()
	request := n.request("", "--password=hunter2")
	job := must(n.Submit(t.Context(), request))
	n.closeTransfer(request)
	if again := must(n.Submit(t.Context(), request)); job.Name != "planned" || job.CheckpointsCompleted == 0 || again.Run != job.Run {
		t.Fatalf("got %v, and then %v", job, again)
	}
	_, err := n.Submit(t.Context(), n.request("planned"))
	s.expectRefusal(err, codes.AlreadyExists, "in use")
	_, err = n.Delete(t.Context(), &weirpb.JobRequest{Name: "planned"})
	s.expectRefusal(err, codes.FailedPrecondition, "cancel it first")

	watch := must(n.WatchJob(t.Context(), &weirpb.JobRequest{Name: "planned"}))
	for job.CheckpointsCompleted < 10 {
		job = must(watch.Recv())
	}
	if logs := must(n.Logs(t.Context(), &weirpb.LogsRequest{Name: "planned"})).Logs; string(logs[0].Answer.Data) != job.Run {
		t.Errorf("logs: %v", logs)
	}
	if profile := must(n.Profile(t.Context(), &weirpb.ProfileRequest{Name: "planned", Kind: "heap"})); string(profile.Data) != "heap" {
		t.Errorf("profile: %v", profile)
	}
	job = must(n.Rescale(t.Context(), &weirpb.RescaleRequest{Name: "planned", Parallelism: 2}))
	if len(job.Workers[0].Subtasks) != 2 {
		t.Errorf("rescaled: %v", job)
	}
	must(n.Savepoint(t.Context(), &weirpb.SavepointRequest{Id: newID(), Name: "planned", Stop: true}))
	s.await("only three checkpoints to be left", func() bool {
		return len(slices.CompactFunc(s.files(job.Folder), func(a, b string) bool { return path.Dir(a) == path.Dir(b) })) == 3+1
	})

	shown := fmt.Sprint(n.job("planned"), s.logged.All())
	for _, name := range s.files("") {
		shown += string(must(os.ReadFile(filepath.Join(s.dir, name))))
	}
	if strings.Contains(shown, "hunter2") {
		t.Error("the job's arguments show in its status, the log or storage")
	}

	must(n.Delete(t.Context(), &weirpb.JobRequest{Name: "planned"}))
	if left := s.files("planned"); len(left) == 0 || len(left) != len(s.files("planned/savepoints")) || slices.Contains(s.files(""), request.Program.Binary.Name) {
		t.Errorf("storage holds %v", s.files(""))
	}
}

func TestAJobWaitsForItsFirstTaskManager(t *testing.T) {
	s := newSite(t)
	n := s.startLeader()
	if job := n.submit(""); job.Name != "fallback" || job.State != weirpb.JobState_PENDING ||
		job.Shortage != weirpb.Shortage_NO_TASKMANAGER || !strings.Contains(job.WaitingFor, "a TaskManager for linux/amd64") {
		t.Fatalf("got %v", job)
	}
	n.addTaskManager()
	if job := n.awaitCheckpoints("fallback", 1); job.Plan == nil {
		t.Errorf("got %v", job)
	}
}

func TestAJobFromASavepointMayTakeAnEndedJobsName(t *testing.T) {
	s := newSite(t)
	n := s.startLeader()
	taskmanager := n.addTaskManager()
	first := n.submit("job", "state=a")

	notAFolder := filepath.Join(t.TempDir(), "file")
	must(0, os.WriteFile(notAFolder, nil, 0o600))
	_, err := n.Savepoint(t.Context(), &weirpb.SavepointRequest{Id: newID(), Name: "job", Stop: true, To: &weirpb.Location{Url: "file://" + notAFolder}})
	s.expectRefusal(err, codes.FailedPrecondition, "no savepoint can be written")
	savepoint := must(n.Savepoint(t.Context(), &weirpb.SavepointRequest{Id: newID(), Name: "job", Stop: true, To: &weirpb.Location{Url: "file://" + t.TempDir()}}))

	restart := func(drop []string, args ...string) (*weirpb.JobStatus, error) {
		request := n.request("job", args...)
		request.From, request.DropState = &weirpb.Location{Url: savepoint.Url}, drop
		return n.Submit(t.Context(), request)
	}
	_, err = restart(nil, "state=b")
	s.expectRefusal(err, codes.FailedPrecondition, "--drop-state op/a")
	_, err = restart(nil, "state=a", "no-input")
	s.expectRefusal(err, codes.FailedPrecondition, "no such file")
	if job := n.job("job"); job.Run != first.Run || job.State != weirpb.JobState_STOPPED {
		t.Fatalf("after two refusals: %v", job)
	}

	must(restart([]string{"op/a"}, "state=b"))
	if d := taskmanager.latestDeploy(); d.Restore.Location.Url != savepoint.Url || len(d.DropState) != 1 {
		t.Errorf("deployed %v", d)
	}
	must(n.Cancel(t.Context(), &weirpb.JobRequest{Name: "job"}))
	must(n.Resume(t.Context(), &weirpb.ResumeRequest{Id: newID(), Name: "job"}))
	n.awaitState(weirpb.JobState_RUNNING)
	if d := taskmanager.latestDeploy(); d.Restore.Location.Url != "" || len(d.DropState) != 0 {
		t.Errorf("after its first checkpoint it is deployed as %v", d)
	}
}

func TestUpgrade(t *testing.T) {
	s := newSite(t)
	n := s.startLeader()
	taskmanager := n.addTaskManager()
	expect := func(request *weirpb.UpgradeRequest, want weirpb.UpgradeResponse_Action) {
		t.Helper()
		if response := must(n.Upgrade(t.Context(), request)); response.Action != want {
			t.Fatalf("got %v, want %v", response, want)
		}
	}
	expect(&weirpb.UpgradeRequest{Job: n.request("job", "state=a"), Install: true}, weirpb.UpgradeResponse_INSTALLED)
	expect(&weirpb.UpgradeRequest{Job: n.request("job", "state=a"), Install: true}, weirpb.UpgradeResponse_UNCHANGED)

	dry := must(n.Upgrade(t.Context(), &weirpb.UpgradeRequest{Job: n.request("job", "state=b"), DryRun: true}))
	if len(dry.States) != 2 || dry.States[0].Fate != "refused" || dry.States[0].Bytes != 5 || dry.States[1].Fate != "new" || dry.Refusal == "" {
		t.Errorf("dry run: %v", dry)
	}
	_, err := n.Upgrade(t.Context(), &weirpb.UpgradeRequest{Job: n.request("job", "state=b")})
	s.expectRefusal(err, codes.FailedPrecondition, "stays as it is")
	_, err = n.Upgrade(t.Context(), &weirpb.UpgradeRequest{Job: n.request("job", "state=a", "panic")})
	s.expectRefusal(err, codes.Aborted, "the old one is back: panic in op")
	n.awaitCheckpoints("job", 1)

	request := &weirpb.UpgradeRequest{Job: n.request("job", "state=b")}
	request.Job.DropState = []string{"op/a"}
	expect(request, weirpb.UpgradeResponse_UPGRADED)
	attempt := taskmanager.latestDeploy().Attempt
	if !taskmanager.latestDeploy().Restore.Committed {
		t.Error("the new version is left to repeat the old one's commits")
	}
	expect(request, weirpb.UpgradeResponse_UPGRADED)
	if job := n.job("job"); job.Attempt != attempt || job.Plan.Operators[0].States[0].Name != "b" {
		t.Errorf("after the same request twice: %v", job)
	}
}

func TestAQuickDryRunMeasuresOnlyASmallState(t *testing.T) {
	n := newSite(t).startLeader()
	n.addTaskManager()
	for _, name := range []string{"small", "large"} {
		must(n.Submit(t.Context(), n.request(name, "state=a", name)))
		n.awaitCheckpoints(name, 1)
		for _, quick := range []bool{true, false} {
			dry := must(n.Upgrade(t.Context(), &weirpb.UpgradeRequest{Job: n.request(name, "state=a"), DryRun: true, Quick: quick}))
			if skips := quick && name == "large"; dry.Unmeasured != skips || (dry.States[0].Bytes == 0) != skips || dry.States[0].Fate != "kept" {
				t.Errorf("the %s job, quick %v: %v", name, quick, dry)
			}
		}
	}
}

func TestAbandonedTransfersAreSwept(t *testing.T) {
	s := newSite(t)
	n := s.startLeader()
	n.addTaskManager()
	used, abandoned, fresh := n.request("job"), n.request(""), n.request("")
	must(n.Submit(t.Context(), used))
	for _, r := range []*weirpb.SubmitRequest{used, abandoned} {
		must(0, os.Chtimes(filepath.Join(s.dir, r.Program.Binary.Name), time.Time{}, time.Now().Add(-2*abandonedAfter)))
	}
	must(0, n.server.leader.Load().transfers.sweep(t.Context()))
	for r, want := range map[*weirpb.SubmitRequest]bool{used: true, abandoned: false, fresh: true} {
		if slices.Contains(s.files(""), r.Program.Binary.Name) != want {
			t.Errorf("%s: want kept %v", r.Program.Binary.Name, want)
		}
	}
}

func TestAClosedTransferIsRemovedOnceStorageIsBack(t *testing.T) {
	s := newSite(t)
	n := s.startLeader()
	binary := n.request("").Program.Binary.Name
	s.faults.set(func(call, _ string) error {
		if call == "delete" {
			return errors.New("storage is down")
		}
		return nil
	})
	_, err := n.CloseTransfer(t.Context(), &weirpb.Transfer{Folder: path.Dir(binary)})
	s.expectRefusal(err, codes.Internal, "storage is down")
	s.faults.set(nil)
	s.await("the transfer's removal", func() bool { return !slices.Contains(s.files(""), binary) })
}

func TestWhatAPeerMayNotDo(t *testing.T) {
	s := newSite(t)
	n := s.startJob()
	folder := n.job("job").Folder
	if err := n.remote.Delete(t.Context(), folder+"/marker"); err == nil {
		t.Error("a peer deleted from storage")
	}
	_, err := n.CloseTransfer(t.Context(), &weirpb.Transfer{Folder: folder})
	s.expectRefusal(err, codes.InvalidArgument, "not a transfer")
	if err := n.remote.Put(t.Context(), n.request("").Program.Binary.Name, strings.NewReader(""), weirpb.MaxBinarySize+1); err == nil {
		t.Error("a binary over the limit was taken")
	}
	_, err = n.OpenTransfer(t.Context(), &weirpb.OpenTransferRequest{Protocol: weirpb.Protocol + 1})
	s.expectRefusal(err, codes.FailedPrecondition, "same release")
	stream := must(n.Control(t.Context()))
	must(0, stream.Send(&weirpb.Report{Report: &weirpb.Report_Register{Register: &weirpb.Register{Protocol: weirpb.Protocol + 1, Id: "fake", Slots: 1}}}))
	_, err = stream.Recv()
	s.expectRefusal(err, codes.FailedPrecondition, "same release")
	if job := n.awaitCheckpoints("job", 2); job.Attempt != 1 {
		t.Errorf("the job was disturbed: %v", job)
	}
}

func TestUncommittedOutputIsDeletedOnlyAfterACancel(t *testing.T) {
	s := newSite(t)
	n, job := s.startJob("no-commit"), &weirpb.JobRequest{Name: "job"}
	n.awaitState(weirpb.JobState_FAILED)
	_, err := n.Delete(t.Context(), job)
	s.expectRefusal(err, codes.FailedPrecondition, "`weir cancel job`")
	must(n.Cancel(t.Context(), job))
	must(n.Delete(t.Context(), job))

	n.submit("job")
	must(n.Savepoint(t.Context(), &weirpb.SavepointRequest{Id: newID(), Name: "job", Stop: true}))
	if state := must(n.Cancel(t.Context(), job)).State; state != weirpb.JobState_STOPPED {
		t.Errorf("a cancel left a stopped job %v", state)
	}
	must(n.Delete(t.Context(), job))
}

func TestARepeatedResumeTakesEffectOnce(t *testing.T) {
	s := newSite(t)
	n, request := s.startJob(), &weirpb.ResumeRequest{Id: newID(), Name: "job"}
	for _, want := range []weirpb.JobState{weirpb.JobState_RUNNING, weirpb.JobState_CANCELED} {
		must(n.Cancel(t.Context(), &weirpb.JobRequest{Name: "job"}))
		for range 2 {
			if _, err := n.Resume(t.Context(), request); err != nil {
				t.Fatal(err)
			}
		}
		n.awaitState(want)
	}
}

func TestAnUntimedJobStartsFromADrainedOne(t *testing.T) {
	n := newSite(t).startJob("state=a")
	savepoint := must(n.Savepoint(t.Context(), &weirpb.SavepointRequest{Id: newID(), Name: "job", Stop: true, Drain: true}))
	request := n.request("job", "state=a")
	request.From = &weirpb.Location{Url: savepoint.Url}
	if job := must(n.Submit(t.Context(), request)); job.State != weirpb.JobState_RUNNING {
		t.Errorf("got %v", job)
	}
}
