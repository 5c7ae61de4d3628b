package jobmanager

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/credentials"
	"github.com/weirstream/weir/internal/retry"
)

const (
	rosterFormat = 1
	// With maxGrants of maxGrantSize, the roster fits in one write to etcd. The oldest lapsed grant makes room for a new one.
	maxGrants    = 1000
	maxGrantSize = 1 << 10
	// revokePatience is how long a revocation waits for daemons to take up files that they have just been given.
	revokePatience = 3 * time.Second
	// rejoinTime is how long TaskManagers get to join a new leader. Until then it cannot tell which credentials they use.
	rejoinTime = weirpb.SilenceLimit
)

var (
	validHolder  = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@-]{0,63}$`)
	validGrantID = regexp.MustCompile(`^[0-9a-f]{32}$`)
)

// rosterCopy says which version of etcd's roster the JobManager's credentials hold.
type rosterCopy struct {
	// mu is held to read the roster from etcd, and to change it there.
	mu       sync.Mutex
	revision int64
}

// followRoster keeps the roster up to date until ctx ends. A standby needs it for its dashboard and its reads.
func (s *Server) followRoster(ctx context.Context) {
	for retry.Sleep(ctx, pollInterval) == nil {
		_ = s.joinRoster(ctx) // The call logs its error.
	}
}

// joinRoster reads the roster, and adds this JobManager's credentials if it lists only others. Daemons with issued files
// follow only a JobManager that is listed. One is missing after etcd is restored, or if each has a certificate of its own.
func (s *Server) joinRoster(ctx context.Context) error {
	if err := s.syncRoster(ctx, nil); err != nil {
		return err
	}
	creds := s.config.Credentials
	if roster := creds.Roster(); len(roster.Grants) == 0 || len(roster.Grants) > maxGrants || lists(roster, creds.ID()) {
		return nil
	}
	s.log.Info("adding this JobManager's credentials to the cluster's list", zap.String("id", creds.ID()))
	return s.syncRoster(ctx, func(*weirpb.Roster) error { return nil })
}

// syncRoster reads the roster from etcd. If edit is set, syncRoster then writes the copy that edit has changed,
// which always lists this JobManager.
func (s *Server) syncRoster(ctx context.Context, edit func(*weirpb.Roster) error) error {
	s.roster.mu.Lock()
	defer s.roster.mu.Unlock()
	if _, err := s.exchangeRoster(ctx, nil); err != nil {
		return err
	}
	for written := edit == nil; !written; {
		next := proto.CloneOf(s.config.Credentials.Roster())
		s.listOwn(next)
		if err := edit(next); err != nil {
			return retry.Permanent(err)
		}
		var err error
		written, err = s.exchangeRoster(ctx, next)
		if err != nil {
			return err
		}
	}
	return nil
}

// exchangeRoster writes next, unless it is nil, if etcd still has the roster that is known here. Otherwise it takes up etcd's.
func (s *Server) exchangeRoster(ctx context.Context, next *weirpb.Roster) (written bool, err error) {
	t := transaction{conditions: []clientv3.Cmp{unchangedSince(rosterKey, s.roster.revision)}, otherwise: []clientv3.Op{clientv3.OpGet(rosterKey)}}
	if next != nil {
		next.Format = rosterFormat
		data, err := proto.Marshal(next)
		if err != nil {
			return false, retry.Permanent(err)
		}
		t.then = []clientv3.Op{clientv3.OpPut(rosterKey, string(data))}
	}
	response, err := s.etcd.commit(ctx, "read or write the roster", callTimeout, t)
	if err != nil || response.Succeeded && next == nil {
		return false, err
	}
	revision := response.Header.Revision
	if !response.Succeeded {
		next, revision = &weirpb.Roster{}, 0
		for _, kv := range response.Responses[0].GetResponseRange().Kvs {
			revision, err = kv.ModRevision, decodeVersioned(kv, next, rosterFormat)
		}
		if err != nil {
			return false, retry.Permanent(err)
		}
	}
	s.roster.revision = revision
	s.config.Credentials.SetRoster(next)
	if l := s.leader.Load(); l != nil {
		l.shareRoster()
	}
	return response.Succeeded, nil
}

func (l *leader) shareRoster() {
	l.mu.Lock()
	defer l.mu.Unlock()
	order := &weirpb.Order{Order: &weirpb.Order_Roster{Roster: l.server.config.Credentials.DaemonRoster()}}
	for _, s := range l.sessions {
		s.send(order)
	}
}

// editRoster changes the roster for a request. edit may be called again.
func (l *leader) editRoster(ctx context.Context, edit func(*weirpb.Roster) error) error {
	return l.persist(ctx, func(ctx context.Context) error { return l.server.syncRoster(ctx, edit) })
}

// GetRoster implements the Access service.
func (s *Server) GetRoster(context.Context, *weirpb.GetRosterRequest) (*weirpb.Roster, error) {
	if _, err := s.leading(); err != nil {
		return nil, err
	}
	roster := proto.CloneOf(s.config.Credentials.Roster())
	s.listOwn(roster)
	for _, grant := range roster.Grants {
		grant.Anchor = nil
	}
	return roster, nil
}

// listOwn adds this JobManager's credentials to a roster that lacks them. Daemons with issued files then need no authority.
func (s *Server) listOwn(roster *weirpb.Roster) {
	if own := s.config.Credentials.Grant(); !lists(roster, own.Id) {
		roster.Grants = append(roster.Grants, own)
	}
}

func lists(roster *weirpb.Roster, id string) bool {
	return slices.ContainsFunc(roster.Grants, func(g *weirpb.Grant) bool { return g.Id == id })
}

// listsRole reports whether the role of some grant includes the given one.
func listsRole(roster *weirpb.Roster, role credentials.Role) bool {
	return slices.ContainsFunc(roster.Grants, func(g *weirpb.Grant) bool { return credentials.Role(g.Role).Includes(role) })
}

// Admit implements the Access service.
func (s *Server) Admit(ctx context.Context, grant *weirpb.Grant) (*weirpb.AdmitResponse, error) {
	l, err := s.leading()
	if err != nil {
		return nil, err
	}
	if err := s.checkGrant(ctx, grant); err != nil {
		return nil, err
	}
	grant.Issued, grant.Revoked = timestamppb.Now(), nil
	return &weirpb.AdmitResponse{}, l.editRoster(ctx, func(roster *weirpb.Roster) error {
		if lists(roster, grant.Id) {
			return nil
		}
		if len(roster.Grants) >= maxGrants {
			// A former key of the cluster stays, since a daemon that still has its file would otherwise trust it again.
			lapsed := slices.IndexFunc(roster.Grants, func(g *weirpb.Grant) bool { return !credentials.InForce(g) && g.Expires != nil })
			if lapsed < 0 {
				return status.Errorf(codes.ResourceExhausted, "the cluster has its limit of %d credentials: revoke some", maxGrants)
			}
			roster.Grants = slices.Delete(roster.Grants, lapsed, lapsed+1)
		}
		roster.Grants = append(roster.Grants, grant)
		return nil
	})
}

func (s *Server) checkGrant(ctx context.Context, grant *weirpb.Grant) error {
	role, own := credentials.Role(grant.Role), s.config.Credentials.Grant()
	switch {
	case !validGrantID.MatchString(grant.Id) || !credentials.Cluster.Includes(role) || proto.Size(grant) > maxGrantSize:
		return invalid("the grant needs an id and a role, and at most %d bytes", maxGrantSize)
	case !validHolder.MatchString(grant.Name) || (grant.Name == own.Name) != (role == credentials.Cluster):
		return invalid("the name must be 1 to 64 letters, digits and characters of ._@-, must start with a letter or digit, and cannot be %q", own.Name)
	case role != credentials.Cluster && !grant.Expires.AsTime().After(time.Now()):
		return invalid("the credentials would have expired already, by the JobManager's clock")
	case role == credentials.Cluster && credentials.CallerOf(ctx).ID != own.Id:
		return status.Errorf(codes.FailedPrecondition, "the leading JobManager has the credentials %s: rotate with that file", own.Id)
	}
	return nil
}

// Revoke implements the Access service.
func (s *Server) Revoke(ctx context.Context, request *weirpb.RevokeRequest) (*weirpb.RevokeResponse, error) {
	l, err := s.leading()
	if err != nil {
		return nil, err
	}
	roster, err := s.GetRoster(ctx, nil)
	if err != nil {
		return nil, err
	}
	grants := slices.DeleteFunc(roster.Grants, func(g *weirpb.Grant) bool { return g.Name != request.NameOrId && g.Id != request.NameOrId })
	switch {
	case len(grants) == 0:
		return nil, invalid("no credentials have the name or id %q: see `weir credentials list`", request.NameOrId)
	case grants[0].Role == string(credentials.Cluster) && grants[0].Id != request.NameOrId:
		return nil, invalid("name the cluster's own credentials by their id: see `weir credentials list`")
	}
	doomed := &weirpb.Roster{Grants: grants}
	if err := l.awaitDisuse(ctx, doomed, request.Force); err != nil {
		return nil, err
	}
	return &weirpb.RevokeResponse{Revoked: grants}, l.editRoster(ctx, func(roster *weirpb.Roster) error {
		for _, grant := range roster.Grants {
			if grant.Revoked == nil && lists(doomed, grant.Id) {
				grant.Revoked = timestamppb.Now()
			}
		}
		return nil
	})
}

// awaitDisuse returns nil once no daemon or worker depends on the doomed credentials. With force, only the leader counts.
func (l *leader) awaitDisuse(ctx context.Context, doomed *weirpb.Roster, force bool) error {
	// No daemon uses a person's credentials, so nothing delays their revocation.
	force = force || !listsRole(doomed, credentials.Daemon)
	if !force {
		if err := retry.Sleep(ctx, rejoinTime-time.Since(l.elected)); err != nil {
			return status.FromContextError(err).Err()
		}
	}
	for began := time.Now(); ; {
		var refusal error
		if lists(doomed, l.server.config.Credentials.ID()) {
			refusal = errors.New("the leading JobManager has these credentials: first give it the file that `weir credentials rotate` writes")
		} else if users := l.usersOf(ctx, doomed, force); len(users) > 0 {
			refusal = fmt.Errorf("these credentials are still used by %s. Give each daemon its new file, and upgrade any job that was built "+
				"with the first release. Or pass --force, which cuts them off and restarts their jobs", strings.Join(users, ", "))
		}
		if refusal == nil {
			return nil
		}
		if time.Since(began) > revokePatience || retry.Sleep(ctx, pollInterval) != nil {
			return status.Error(codes.FailedPrecondition, refusal.Error())
		}
	}
}

// usersOf names the standbys, TaskManagers and jobs that depend on the doomed credentials, or none with force.
func (l *leader) usersOf(ctx context.Context, doomed *weirpb.Roster, force bool) []string {
	if force {
		return nil
	}
	users := map[string]bool{}
	if listsRole(doomed, credentials.Cluster) {
		for _, address := range l.server.standbys() {
			if id := l.server.credentialsAt(ctx, address); id == "" {
				users["perhaps the JobManager at "+address+" (it does not answer)"] = true
			} else if lists(doomed, id) {
				users["the JobManager at "+address] = true
			}
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.sessions {
		for _, use := range s.uses {
			if lists(doomed, use.Id) && use.Job == "" {
				users["TaskManager "+s.id] = true
			} else if lists(doomed, use.Id) {
				users[fmt.Sprintf("job %q", use.Job)] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(users))
}

// credentialsAt returns the id of another JobManager's credentials, or "" if it does not answer.
func (s *Server) credentialsAt(ctx context.Context, address string) string {
	conn, err := s.config.Credentials.Dial(address)
	if err != nil {
		return ""
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	var standby peer.Peer
	_, _ = weirpb.NewJobManagerClient(conn).GetCluster(ctx, &weirpb.GetClusterRequest{}, grpc.Peer(&standby)) // Its refusal will do.
	return credentials.ServerID(&standby)
}
