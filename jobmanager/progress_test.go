package jobmanager

import (
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
)

func TestACheckpointIsOneSmallWriteToEtcd(t *testing.T) {
	s := newSite(t)
	n := s.startLeader(func(c *Config) { c.Embedded = true })
	n.addTaskManager()
	n.submit("job", strings.Repeat("x", 60<<10))
	n.awaitCheckpoints("job", 2)

	e := s.access("test")
	from := must(e.client.Get(t.Context(), leaderKey)).Header.Revision
	completedAt := func(revision int64) (completed uint64, written int) {
		for _, kv := range must(e.client.Get(t.Context(), "/weir/", clientv3.WithPrefix(), clientv3.WithRev(revision))).Kvs {
			if r := (&weirpb.JobRecord{}); strings.HasSuffix(string(kv.Key), "/job") && proto.Unmarshal(kv.Value, r) == nil {
				completed = max(completed, r.CheckpointsCompleted)
			}
			if kv.ModRevision == revision {
				written += len(kv.Key) + len(kv.Value)
			}
		}
		return completed, written
	}
	n.awaitCheckpoints("job", 11)
	first, _ := completedAt(from)
	for i := range uint64(10) {
		if completed, written := completedAt(from + 1 + int64(i)); completed != first+1+i || written > 1<<10 {
			t.Fatalf("write %d after checkpoint %d has %d bytes, and records checkpoint %d", i+1, first, written, completed)
		}
	}
}

func TestAJobRecordedInFormat1GoesOnUnderLaterLeaders(t *testing.T) {
	s := newSite(t)
	lone := func(c *Config) { c.Embedded = true }
	n := s.startLeader(lone)
	n.addTaskManager()
	n.submit("job", "state=a")
	n.awaitCheckpoints("job", 3)
	_ = n.kill()
	// Format 1 has the whole record under one key.
	e := s.access("test")
	old := must(e.records(t.Context()))[0]
	old.Format = 1
	must(e.client.Delete(t.Context(), progressPrefix, clientv3.WithPrefix()))
	must(e.client.Put(t.Context(), jobPrefix+"job", string(must(proto.Marshal(old)))))

	for range 2 {
		n = s.startLeader(lone)
		machine := n.addTaskManager()
		n.awaitCheckpoints("job", 3)
		if from, want := machine.latestDeploy().Restore.Manifest, old.Retained[len(old.Retained)-1].Manifest; !proto.Equal(from, want) {
			t.Fatalf("it went on from %v, want %v", from, want)
		}
		_ = n.kill()
		old = must(e.records(t.Context()))[0]
	}
	if old.Format != 2 {
		t.Errorf("with format %d, the first release would miss the job's progress", old.Format)
	}

	n = s.startLeader(lone)
	must(n.Cancel(t.Context(), &weirpb.JobRequest{Name: "job"}))
	must(n.Delete(t.Context(), &weirpb.JobRequest{Name: "job"}))
	if left := must(e.client.Get(t.Context(), progressPrefix, clientv3.WithPrefix())); left.Count > 0 {
		t.Errorf("the deleted job left %v", left.Kvs)
	}
}

func (s *site) awaitLog(message string) {
	s.Helper()
	s.await("the log to say "+message, func() bool { return s.logged.FilterMessage(message).Len() > 0 })
}

func TestALeaderThatCannotWriteIsNotReadyAndSaysWhy(t *testing.T) {
	s := newSite(t)
	n := s.startLeader(func(c *Config) { c.Embedded = true })
	n.addTaskManager()
	n.submit("job")
	n.link.down.Store(true)
	s.awaitLog("a call to etcd failed")
	s.await("it not to be ready", func() bool { return !n.server.Ready() })
	n.link.down.Store(false)
	s.awaitLog("a call to etcd works again")
	s.await("it to be ready", n.server.Ready)
}

func TestTheClaimOfADeadLeaderMakesNobodyReady(t *testing.T) {
	s := newSite(t)
	s.elect(s.access("dead"))
	for _, embedded := range []bool{true, false} {
		server := &Server{config: Config{Embedded: embedded, Credentials: s.creds}, etcd: s.access("next")}
		v := must(server.etcd.poll(t.Context(), false))
		server.view.Store(v)
		if server.Ready() == embedded {
			t.Errorf("embedded: %v; ready just after a beat: %v", embedded, server.Ready())
		}
		v.members["dead"] = member{heard: v.time.Add(-leaderSilence)}
		if server.Ready() {
			t.Errorf("embedded: %v; it is ready though the leader is silent", embedded)
		}
	}
}
