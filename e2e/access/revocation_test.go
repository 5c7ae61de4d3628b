//go:build operations

package access

import (
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/internal/credentials"
)

func TestATaskManagerThatWasCutOffTakesUpANewFile(t *testing.T) {
	t.Parallel()
	s := site{cluster.Start(t, cluster.Options{}), t}
	d := s.NewTaskManager()
	file := s.issue("host", "daemon")
	d.Flags = slices.Concat(d.Flags, []string{"--credentials", file})
	d.Start()
	s.AwaitTaskManagers(1)
	s.Must("credentials", "revoke", "host", "--force")
	s.AwaitTaskManagers(0)
	s.install(s.issue("host", "daemon"), file)
	s.AwaitTaskManagers(1)
}

func TestAReadTokenEndsAtAStandbyThatHasLostEtcd(t *testing.T) {
	t.Parallel()
	etcd, reads := startEtcd(t), cluster.FreeAddress(t)
	s := site{cluster.New(t, cluster.Options{JobManagers: 2, JobManagerFlags: []string{"--storage", "file://" + t.TempDir()}}), t}
	leader, standby := s.JobManagers[0], s.JobManagers[1]
	leader.Flags = slices.Concat(leader.Flags, []string{"--etcd", etcd})
	leader.Start()
	s.AwaitTaskManagers(0)
	token := s.Must(as(s.issue("ann", "operate"), "state", "token")...)
	relayed, cut := relay(t, strings.TrimPrefix(etcd, "http://"))
	standby.Flags = slices.Concat(standby.Flags, []string{"--etcd", relayed, "--reads", reads})
	standby.Start()
	cluster.Eventually(t, "the standby", func() bool { return strings.Contains(standby.Log(), "standing by") })

	reader := &http.Client{Transport: &http.Transport{TLSClientConfig: must(credentials.ReadClientTLS(token))}}
	expect := func(want int, words string) {
		t.Helper()
		code, body := s.send(reader, http.MethodPost, "https://"+reads+"/v1/jobs/none/state", token, `{"state":"a/b","keys":[1]}`)
		if code != want || !strings.Contains(body, words) {
			t.Fatalf("got %d %s, want %d with %q", code, body, want, words)
		}
	}
	expect(http.StatusNotFound, "none") // Only the leader knows that there is no such job.
	cut()
	s.Must("credentials", "revoke", "ann")
	expect(http.StatusUnauthorized, "ann were revoked")
}

// relay passes connections on to a target until cut is called.
func relay(t *testing.T, target string) (address string, cut func()) {
	ctx, cut := context.WithCancel(t.Context())
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	context.AfterFunc(ctx, func() { listener.Close() })
	go func() {
		for in, err := listener.Accept(); err == nil; in, err = listener.Accept() {
			context.AfterFunc(ctx, func() { in.Close() })
			if out, err := new(net.Dialer).DialContext(ctx, "tcp", target); err == nil {
				context.AfterFunc(ctx, func() { out.Close() })
				go func() { _, _ = io.Copy(in, out) }()
				go func() { _, _ = io.Copy(out, in) }()
			}
		}
	}()
	return listener.Addr().String(), cut
}
