package jobmanager

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
)

func (s *site) startJob(args ...string) *node {
	n := s.startLeader()
	n.addTaskManager()
	n.submit("job", args...)
	return n
}

func (s *site) startStandby() *node {
	n := s.start()
	s.await("the standby", n.server.Ready)
	return n
}

func hasTrouble(words string) func(*weirpb.JobStatus) bool {
	return func(s *weirpb.JobStatus) bool { return strings.Contains(strings.Join(s.Troubles, "\n"), words) }
}

func TestAStandbyRedirectsAndThenTakesOver(t *testing.T) {
	s := newSite(t)
	leader := s.startJob()
	standby := s.startStandby()
	_, err := standby.ListJobs(t.Context(), &weirpb.ListJobsRequest{})
	if details := status.Convert(err).Details(); status.Code(err) != codes.Unavailable || details[0].(*weirpb.NotLeader).Leader != leader.server.config.Advertise {
		t.Errorf("a standby answers %v with %v", err, details)
	}
	s.await("the standby to be listed", func() bool {
		return slices.Equal(must(leader.GetCluster(t.Context(), &weirpb.GetClusterRequest{})).Standbys, []string{standby.server.config.Advertise})
	})
	before := leader.awaitCheckpoints("job", 2)
	_ = leader.kill()

	standby.awaitLead()
	last := standby.job("job").Retained
	taskmanager := standby.addTaskManager()
	after := standby.awaitCheckpoints("job", 1)
	if from := taskmanager.latestDeploy().Restore.Manifest.Name; after.Attempt <= before.Attempt || from != last[len(last)-1].Manifest.Name {
		t.Errorf("attempt %d starts from %s, with %v retained", after.Attempt, from, last)
	}
}

func TestADeadStandbyIsNoLongerListed(t *testing.T) {
	s := newSite(t)
	leader, standby := s.startLeader(), s.startStandby()
	s.await("the standby to be listed", func() bool { return len(leader.server.standbys()) == 1 })
	_ = standby.kill()
	s.await("the standby to be dropped", func() bool { return len(leader.server.standbys()) == 0 })
}

func TestALeaderResignsWithoutStoppingItsJobs(t *testing.T) {
	s := newSite(t)
	leader := s.startJob()
	leader.awaitCheckpoints("job", 1)
	if err := leader.stop(); err != nil {
		t.Fatal(err)
	}
	if v := must(s.access("test").poll(t.Context(), false)); v.claim.Instance != "" || len(v.members) != 0 {
		t.Errorf("it leaves %+v behind", v)
	}
	if retained := s.startLeader().job("job").Retained; retained[len(retained)-1].Barrier.Kind == weirpb.Barrier_STOP {
		t.Errorf("the last checkpoint is %v", retained[len(retained)-1])
	}
}

func TestOnlyAJobManagerThatKnowsTheLeaderIsDeadSkipsTheWait(t *testing.T) {
	rival := claim{Instance: "other", Address: "a:1"}
	for _, c := range []struct {
		config            Config
		justStarted, want bool
	}{
		{Config{Advertise: "a:1"}, true, true},
		{Config{Advertise: "b:1", Embedded: true}, true, true},
		{Config{Advertise: "b:1"}, true, false},
		// Two that were given the same address by mistake must not take turns for ever.
		{Config{Advertise: "a:1"}, false, false},
	} {
		if got := (&Server{config: c.config, etcd: &etcd{instance: "this"}}).vacant(rival, c.justStarted); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestAFewSecondsWithoutEtcdStopNoJob(t *testing.T) {
	s := newSite(t)
	leader := s.startJob()
	standby := s.startStandby()
	before := leader.awaitState(weirpb.JobState_RUNNING)
	standby.link.down.Store(true)
	leader.link.down.Store(true)
	leader.awaitJob("job", "the trouble to show", hasTrouble("write to etcd"))
	time.Sleep(leaderSilence + pollInterval) // The length of the outage is the point.
	standby.link.down.Store(false)
	leader.link.down.Store(false)
	if after := leader.awaitCheckpoints("job", 2); after.Attempt != before.Attempt || len(after.Troubles) > 0 {
		t.Errorf("afterwards: %v", after)
	}
}

func TestALeaderCutOffFromEtcdIsReplacedAndStepsDown(t *testing.T) {
	s := newSite(t)
	old := s.startJob()
	standby := s.startStandby()
	old.link.down.Store(true)
	standby.awaitLead()
	want := standby.job("job").CheckpointsCompleted
	old.link.down.Store(false)
	s.await("the old leader to stand by", func() bool { return old.server.leader.Load() == nil && old.server.Ready() })
	if records := must(s.access("test").records(t.Context())); records[0].CheckpointsCompleted != want {
		t.Errorf("the old leader recorded a checkpoint after it was deposed")
	}
}

func TestASuccessorFinishesAStop(t *testing.T) {
	s := newSite(t)
	old := s.startJob("state=a")
	exporting, resume := make(chan struct{}, 100), make(chan struct{})
	s.faults.set(func(call, name string) error {
		if call != "put" || !strings.Contains(name, "savepoints/") || strings.HasSuffix(name, markerName) {
			return nil
		}
		exporting <- struct{}{}
		<-resume
		return errors.New("killed")
	})
	request := &weirpb.SavepointRequest{Id: newID(), Name: "job", Stop: true}
	answered := make(chan error)
	go func() {
		_, err := old.Savepoint(t.Context(), request)
		answered <- err
	}()
	<-exporting
	old.link.down.Store(true)
	old.server.leader.Load().cancel(nil)
	s.expectRefusal(<-answered, codes.Unavailable, "not the leader")
	close(resume)
	_ = old.kill()
	s.faults.set(nil)

	next := s.startLeader(func(c *Config) { c.Embedded = true })
	next.addTaskManager()
	response := must(next.Savepoint(t.Context(), request))
	if _, _, err := checkpoint.Locate(t.Context(), response.Url); err != nil {
		t.Error(err)
	}
	if job := next.job("job"); job.State != weirpb.JobState_STOPPED || job.Savepoint != response.Url {
		t.Errorf("got %v", job)
	}
	if again := must(next.Savepoint(t.Context(), request)); again.Url != response.Url {
		t.Errorf("the same request made %s and %s", response.Url, again.Url)
	}
}

func TestAnEmptyEtcdDeletesNothingAndTheFolderBringsTheJobBack(t *testing.T) {
	s := newSite(t)
	old := s.startJob("state=a")
	old.awaitCheckpoints("job", 3)
	_ = old.kill()
	files := s.files("job")
	must(s.access("test").client.Delete(t.Context(), "/", clientv3.WithPrefix()))

	n := s.startLeader()
	taskmanager := n.addTaskManager()
	request := n.request("job", "state=a")
	request.From = &weirpb.Location{Url: "file://" + s.dir + "/job"}
	_, newest, err := checkpoint.Find(t.Context(), s.storage, "job")
	must(n.Submit(t.Context(), request))
	if from := taskmanager.latestDeploy().Restore; err != nil || from.Manifest.Name != newest.Name || from.Location.Url != "" {
		t.Errorf("starts from %v, want %v (%v)", from, newest, err)
	}
	n.awaitCheckpoints("job", 5)
	if left := s.files("job"); slices.ContainsFunc(files, func(name string) bool { return !slices.Contains(left, name) }) {
		t.Errorf("of %v, only %v are left", files, left)
	}
}

func TestAnOldBackupOfEtcdRunsAndDeletesNothing(t *testing.T) {
	s := newSite(t)
	old, client := s.startJob(), s.access("test").client
	backup := must(client.Get(t.Context(), jobPrefix+"job")).Kvs[0].Value
	old.awaitCheckpoints("job", 3)
	_ = old.stop()
	files := s.files("job")
	must(client.Put(t.Context(), jobPrefix+"job", string(backup)))

	n := s.startLeader()
	taskmanager := n.addTaskManager()
	job := n.awaitState(weirpb.JobState_FAILED)
	if cause := lastFailure(job).Message; !strings.Contains(cause, "--from "+job.FolderUrl) {
		t.Error(cause)
	}
	if taskmanager.latestDeploy() != nil || !slices.Equal(s.files("job"), files) {
		t.Errorf("deployed %v, and left %v of %v", taskmanager.latestDeploy(), s.files("job"), files)
	}
}

func TestInstallDoesNotStartOverAfterEtcdIsLost(t *testing.T) {
	s := newSite(t)
	old := s.startJob("state=a")
	savepoint := must(old.Savepoint(t.Context(), &weirpb.SavepointRequest{Id: newID(), Name: "job"}))
	old.awaitCheckpoints("job", 2)
	_ = old.kill()
	must(s.access("test").client.Delete(t.Context(), "/", clientv3.WithPrefix()))

	n, folder := s.startLeader(), "file://"+s.dir+"/job"
	n.addTaskManager()
	install := func(from *weirpb.Location, dryRun bool) error {
		request := n.request("job", "state=a")
		request.From = from
		_, err := n.Upgrade(t.Context(), &weirpb.UpgradeRequest{Job: request, Install: true, DryRun: dryRun})
		return err
	}
	for _, dryRun := range []bool{true, false} {
		s.expectRefusal(install(nil, dryRun), codes.FailedPrecondition, "--from "+folder)
		s.expectRefusal(install(&weirpb.Location{Url: savepoint.Url}, dryRun), codes.FailedPrecondition, "--from "+folder)
	}
	must(0, install(&weirpb.Location{Url: folder}, false))

	must(n.Cancel(t.Context(), &weirpb.JobRequest{Name: "job"}))
	must(n.Delete(t.Context(), &weirpb.JobRequest{Name: "job"}))
	if job := n.submit("job"); job.State != weirpb.JobState_RUNNING {
		t.Errorf("a plain submit gave %v", job)
	}
}

func TestABackupOfEtcdDoesNotResumeARunThatWasReplaced(t *testing.T) {
	s := newSite(t)
	old, client := s.startJob(), s.access("test").client
	savepoint := must(old.Savepoint(t.Context(), &weirpb.SavepointRequest{Id: newID(), Name: "job", Stop: true}))
	backup := must(client.Get(t.Context(), jobPrefix+"job")).Kvs[0].Value
	request := old.request("job")
	request.From = &weirpb.Location{Url: savepoint.Url}
	must(old.Submit(t.Context(), request))
	old.awaitCheckpoints("job", 2) // The second begins only once the first is marked in storage.
	_ = old.stop()
	must(client.Put(t.Context(), jobPrefix+"job", string(backup)))

	n, folder := s.startLeader(), "file://"+s.dir+"/job"
	taskmanager := n.addTaskManager()
	must(n.Resume(t.Context(), &weirpb.ResumeRequest{Id: newID(), Name: "job"}))
	job := n.awaitJob("job", "it to start or fail", func(s *weirpb.JobStatus) bool { return s.State != weirpb.JobState_PENDING })
	if !strings.HasSuffix(lastFailure(job).GetMessage(), "--from "+folder) || taskmanager.latestDeploy() != nil {
		t.Fatalf("got %v", job)
	}
	request = n.request("job")
	request.From = &weirpb.Location{Url: folder}
	must(n.Submit(t.Context(), request))
}

func TestStorageThatIsAwayIsWaitedFor(t *testing.T) {
	s := newSite(t)
	old := s.startJob()
	old.awaitCheckpoints("job", 1)
	_ = old.stop()
	s.faults.set(func(_, name string) error {
		if strings.HasPrefix(name, "job/") {
			return errors.New("503 Service Unavailable")
		}
		return nil
	})
	n := s.startLeader()
	taskmanager := n.addTaskManager()
	retained := n.awaitJob("job", "the trouble to show", hasTrouble("503")).Retained
	s.faults.set(nil)
	n.awaitState(weirpb.JobState_RUNNING)
	if from := taskmanager.latestDeploy().Restore.Manifest.Name; from != retained[len(retained)-1].Manifest.Name {
		t.Errorf("starts from %s, with %v retained", from, retained)
	}
}

func TestAJobManagerWithOtherStorageIsRefused(t *testing.T) {
	s := newSite(t)
	s.startLeader()
	err := s.start(func(c *Config) { c.Storage = "file://" + t.TempDir() }).awaitExit()
	if err == nil || !strings.Contains(err.Error(), "same shared --storage") {
		t.Errorf("got %v", err)
	}
}

func TestALoneJobManagerMayChangeItsStorageOnlyWithNoJobs(t *testing.T) {
	s := newSite(t)
	elsewhere := func(c *Config) { c.Embedded, c.Storage = true, "file://"+t.TempDir() }
	_ = s.startLeader(elsewhere).stop()
	n := s.startLeader(func(c *Config) { c.Embedded = true })
	n.addTaskManager()
	n.submit("job")
	_ = n.stop()
	if err := s.start(elsewhere).awaitExit(); err == nil || !strings.Contains(err.Error(), "copy all of it") {
		t.Errorf("got %v", err)
	}
}
