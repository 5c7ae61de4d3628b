//go:build operations

package access

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/renameio/v2"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
)

// startLedger submits a job whose two workers exchange records, and always have a checkpoint under way.
// The function that it returns ends the job, and wants exact output from its first attempt.
func (s site) startLedger(file string) (finish func()) {
	books := ledger.New(s.t)
	s.Must(as(file, books.Args("submit", cluster.Binary(s.t, "e2e/jobs/ledger1"), "-p", "2", "--checkpoint-interval", "10ms")...)...)
	before := s.AwaitCheckpoints("ledger", 3)
	return func() {
		s.AwaitCheckpoints("ledger", 3)
		books.End()
		if job := s.AwaitFinished("ledger"); job.Attempt != before.Attempt || job.FailuresTotal > 0 {
			s.t.Errorf("the job ends in attempt %d, with the failures %v", job.Attempt, job.Failures)
		}
		books.Check()
	}
}

// install puts the contents of a file in the place of another.
func (s site) install(file, place string) string {
	if err := renameio.WriteFile(place, must(os.ReadFile(file)), 0o600); err != nil {
		s.t.Fatal(err)
	}
	return place
}

// adopt makes a file that of the test's own commands and client.
func (s site) adopt(file string) {
	s.install(file, s.Credentials)
	s.Connect()
}

// revoke tries until every daemon has let go of some credentials.
func (s site) revoke(id string) {
	cluster.Eventually(s.t, "the daemons to take up their files", func() bool {
		r := s.Run("credentials", "revoke", id)
		if r.Code != 0 {
			s.t.Log(r)
		}
		return r.Code == 0
	})
}

func TestRotationOnOneMachine(t *testing.T) {
	t.Parallel()
	s := site{cluster.Start(t, cluster.Options{TaskManagers: 2}), t}
	finish := s.startLedger(s.Credentials)
	for range 2 {
		former, next := s.install(s.Credentials, filepath.Join(t.TempDir(), "former.pem")), filepath.Join(t.TempDir(), "next.pem")
		id := s.Must("credentials", "rotate", next)
		s.adopt(next)
		s.revoke(id)
		s.Run(as(former, "jobs")...).Refused(t, 1, "were revoked")
	}
	finish()
}

func TestRotationWithAStandbyAndIssuedCredentials(t *testing.T) {
	t.Parallel()
	s := site{cluster.New(t, cluster.Options{JobManagers: 2, JobManagerFlags: []string{"--etcd", startEtcd(t), "--storage", "file://" + t.TempDir()}}), t}
	fileOf := func(d *cluster.Daemon) string { return d.DataDir + ".pem" }
	start := func(d *cluster.Daemon, file string, flags ...string) {
		d.Flags = slices.Concat(d.Flags, flags, []string{"--credentials", s.install(file, fileOf(d))})
		d.Start()
	}
	leader, standby, web := s.JobManagers[0], s.JobManagers[1], cluster.FreeAddress(t)
	start(leader, s.Credentials)
	s.AwaitTaskManagers(0)
	start(standby, s.Credentials, "--http", web)
	ann, bob := s.issue("ann", "deploy"), s.issue("bob", "operate")
	start(s.NewTaskManager(), s.Credentials)
	start(s.NewTaskManager(), s.issue("old-host", "daemon"))
	cluster.Eventually(t, "the standby", func() bool { return len(s.AwaitTaskManagers(2).Standbys) == 1 })
	finish := s.startLedger(ann)

	next := filepath.Join(t.TempDir(), "next.pem")
	former := s.Must("credentials", "rotate", next)
	s.install(next, fileOf(leader))
	cluster.Eventually(t, "the leader to take up its file", func() bool { return strings.Contains(leader.Log(), "took up new credentials") })
	s.adopt(next)
	s.Run("credentials", "revoke", former).Refused(t, 1, "the JobManager at "+standby.Address, "TaskManager "+s.TaskManagers[0].ID())
	s.install(next, fileOf(standby))
	for _, d := range s.TaskManagers {
		s.install(s.issue("new-host", "daemon"), fileOf(d))
	}
	s.revoke(former)
	s.revoke("old-host")

	// Bob's file is from before the rotation. His link acts in his name at the standby, and ends with his credentials.
	dashboard, token := s.link(bob, "--url", "http://"+web)
	if code, body := s.request(http.DefaultClient, http.MethodPost, dashboard+"/api/jobs/ledger/savepoint", token); code != http.StatusOK {
		t.Fatalf("a savepoint by bob's link: %d %s", code, body)
	}
	s.Must("credentials", "revoke", "bob")
	s.Run(as(bob, "jobs")...).Refused(t, 1, "bob were revoked")
	if code, body := s.request(http.DefaultClient, http.MethodPost, dashboard+"/api/jobs/ledger/cancel", token); code == http.StatusOK {
		t.Fatalf("bob's link has outlived his credentials: %s", body)
	}
	finish()

	leader.Kill()
	s.AwaitTaskManagers(2)
	s.Run(as(bob, "jobs")...).Refused(t, 1, "bob were revoked")
	changes := must(s.Client.Changes(t.Context(), "ledger"))
	if len(changes) != 2 || changes[0].Who != "ann" || !strings.HasPrefix(changes[0].Action, "submit") || changes[0].Outcome != "done" ||
		changes[1].Who != "bob" || !changes[1].ByLink || changes[1].Action != "savepoint" {
		t.Errorf("the next leader has the audit log %v", changes)
	}
	t.Log("\n" + s.Must(as(ann, "audit")...) + "\n" + s.Must(as(ann, "credentials", "list")...))
}

func startEtcd(t *testing.T) (address string) {
	config := embed.NewConfig()
	config.Dir, config.TickMs, config.ElectionMs = t.TempDir(), 20, 100
	config.ListenPeerUrls, config.ListenClientUrls = nil, []url.URL{{Scheme: "http", Host: cluster.FreeAddress(t)}}
	config.EnableGRPCGateway, config.ZapLoggerBuilder = false, embed.NewZapLoggerBuilder(zap.NewNop())
	etcd := must(embed.StartEtcd(config))
	t.Cleanup(etcd.Close)
	<-etcd.Server.ReadyNotify()
	return config.ListenClientUrls[0].String()
}
