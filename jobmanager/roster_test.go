package jobmanager

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/credentials"
)

// putRoster replaces etcd's roster, as a restore from a backup does.
func (s *site) putRoster(grants ...*weirpb.Grant) {
	roster := must(proto.Marshal(&weirpb.Roster{Format: rosterFormat, Grants: grants}))
	must(s.access("test").commit(s.Context(), "put the roster", time.Minute, transaction{then: []clientv3.Op{clientv3.OpPut(rosterKey, string(roster))}}))
}

func revokedGrant(c *credentials.Credentials) *weirpb.Grant {
	grant := c.Grant()
	grant.Revoked = timestamppb.Now()
	return grant
}

func holding(c *credentials.Credentials) func(*Config) {
	return func(config *Config) { config.Credentials = c }
}

func TestARevokedJobManagerLeadsOnlyOnceItHasANewFile(t *testing.T) {
	s := newSite(t)
	next := must(s.creds.Successor())
	s.putRoster(revokedGrant(s.creds), next.Grant())
	// The second file is what `weir credentials init` writes if the present one is lost.
	for round, remedy := range []*credentials.Credentials{next, must(credentials.Generate())} {
		path := filepath.Join(t.TempDir(), "credentials.pem")
		if err := s.creds.WriteNew(path); err != nil {
			t.Fatal(err)
		}
		n := s.start(holding(must(credentials.Read(path))))
		s.await("the advice", func() bool { return s.logged.FilterMessage(revokedAdvice).Len() > round })
		if v := must(s.access("test").poll(t.Context(), false)); n.server.Ready() || v.claim.Instance != "" || len(v.members) > 0 {
			t.Errorf("it is ready, or takes part in the election %+v", v)
		}
		if err := os.WriteFile(path, remedy.PEM(), 0o600); err != nil {
			t.Fatal(err)
		}
		n.awaitLead()
		if !lists(n.server.config.Credentials.Roster(), remedy.ID()) {
			t.Error("it leads, and the roster does not list it")
		}
		_ = n.stop()
	}
}

func TestAJobManagerThatLearnsOfItsRevocationTooLateResigns(t *testing.T) {
	s := newSite(t)
	// With etcd embedded, a JobManager reads the roster again only when it has won a term.
	n := s.startLeader(func(c *Config) { c.Embedded = true })
	s.putRoster(revokedGrant(s.creds))
	n.server.leader.Load().cancel(errDeposed)
	s.await("it to resign", func() bool { return must(s.access("test").poll(t.Context(), false)).claim.Instance == "" })
	if terms := s.logged.FilterMessage("leading").Len(); terms != 1 || n.server.Ready() {
		t.Errorf("it is ready, or has led %d times", terms)
	}
}

func TestJobManagersJoinARosterThatLacksThem(t *testing.T) {
	s := newSite(t)
	second := must(s.creds.Successor())
	third := must(second.Successor())
	leader := s.startLeader(holding(second), func(c *Config) { c.Embedded = true })
	if grants := second.Roster().Grants; len(grants) > 0 {
		t.Errorf("an empty roster has become %v", grants)
	}
	s.putRoster(s.creds.Grant())
	if err := leader.server.syncRoster(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	must(leader.server.Revoke(t.Context(), &weirpb.RevokeRequest{NameOrId: s.creds.ID(), Force: true}))
	if roster := second.Roster(); !lists(roster, second.ID()) {
		t.Errorf("a revocation leaves the leader out of %v", roster)
	}

	s.putRoster(s.creds.Grant())
	s.start(holding(third))
	s.await("the standby to list itself", func() bool { return lists(third.Roster(), third.ID()) })
}

func TestARevocationWaitsForDaemonsThatTheLeaderCannotSee(t *testing.T) {
	s := newSite(t)
	former, later := must(credentials.Generate()).Grant(), time.Now().Add(time.Hour)
	host, ann := must(s.creds.Issue("host", credentials.Daemon, later)).Grant(), must(s.creds.Issue("ann", credentials.Deploy, later)).Grant()
	s.putRoster(former, host, ann)
	n := s.startLeader(func(c *Config) { c.Embedded = true })
	l := n.server.leader.Load()
	l.elected = later // So the term stays too young for its TaskManagers to have joined.

	impatient, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	s.expectRefusal(l.awaitDisuse(impatient, &weirpb.Roster{Grants: []*weirpb.Grant{host}}, false), codes.DeadlineExceeded, "")

	closed := must(net.Listen("tcp", "127.0.0.1:0"))
	silent := closed.Addr().String()
	closed.Close()
	n.server.view.Store(&view{time: later, members: map[string]member{"standby": {address: silent, heard: later}}})
	for grant, want := range map[*weirpb.Grant]bool{former: true, host: false} {
		users := l.usersOf(t.Context(), &weirpb.Roster{Grants: []*weirpb.Grant{grant}}, false)
		if slices.ContainsFunc(users, func(user string) bool { return strings.Contains(user, silent) }) != want {
			t.Errorf("with a standby that does not answer, the users of %s are %q", grant.Name, users)
		}
	}
	must(n.server.Revoke(t.Context(), &weirpb.RevokeRequest{NameOrId: "ann"}))
	must(n.server.Revoke(t.Context(), &weirpb.RevokeRequest{NameOrId: "host", Force: true}))
}
