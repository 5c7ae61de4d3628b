package credentials

import (
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
)

var (
	errStranger = errors.New("another cluster's credentials, or ones that this cluster does not list")
	errLapsed   = errors.New("get new ones from `weir credentials issue`, or the cluster's present file")
)

// trust is a file and a roster, which together say who a peer is. It never changes.
type trust struct {
	*file
	roster *weirpb.Roster
	grants map[string]*weirpb.Grant // by id
}

func newTrust(f *file, roster *weirpb.Roster) *trust {
	t := &trust{f, roster, make(map[string]*weirpb.Grant, len(roster.GetGrants()))}
	for _, grant := range roster.GetGrants() {
		t.grants[grant.Id] = grant
	}
	return t
}

// InForce reports whether a grant is neither revoked nor expired.
func InForce(grant *weirpb.Grant) bool {
	return grant.Revoked == nil && (grant.Expires == nil || time.Now().Before(grant.Expires.AsTime()))
}

// holder returns whom the roster lists under an id. Its error matches errStranger or errLapsed.
func (t *trust) holder(id string) (Caller, error) {
	grant := t.grants[id]
	switch {
	case grant == nil:
		return Caller{}, errStranger
	case grant.Revoked != nil:
		return Caller{}, fmt.Errorf("the credentials of %s were revoked at %s: %w", grant.Name, grant.Revoked.AsTime().Format(time.RFC3339), errLapsed)
	case !InForce(grant):
		return Caller{}, fmt.Errorf("the credentials of %s expired at %s: %w", grant.Name, grant.Expires.AsTime().Format(time.RFC3339), errLapsed)
	}
	caller := Caller{Name: grant.Name, Role: Role(grant.Role), ID: id}
	if grant.Expires != nil {
		caller.Expires = grant.Expires.AsTime()
	}
	return caller, nil
}

// identify returns whose certificate is first in a chain. Its errors are those of holder.
func (t *trust) identify(chain []*x509.Certificate) (Caller, error) {
	id := idOf(chain[0])
	caller, err := t.holder(id)
	// The authority of an issued file may be that of a former key. A roster with any grants also lists the present one.
	trustsAuthority := t.role == Cluster || len(t.grants) == 0
	if errors.Is(err, errStranger) && trustsAuthority && t.verify(chain) == nil {
		return Caller{Name: clusterName, Role: Cluster, ID: id}, nil
	}
	return caller, err
}

// verifyServer checks that a server has a role. A key that is unknown here counts as the cluster's if the cluster's has endorsed it.
func (t *trust) verifyServer(chain []*x509.Certificate, role Role) error {
	server, err := t.identify(chain)
	for _, former := range lineage(chain)[1:] {
		if errors.Is(err, errStranger) {
			role = Cluster
			server, err = t.identify([]*x509.Certificate{former})
		}
	}
	switch {
	case errors.Is(err, errStranger):
		return fmt.Errorf("the server has %w", err)
	case err != nil:
		return fmt.Errorf("the server is not admitted, since %w", err)
	case !server.Role.Includes(role):
		return fmt.Errorf("the server has the credentials of %s, whose role is %s and not %s", server.Name, server.Role, role)
	}
	return nil
}
