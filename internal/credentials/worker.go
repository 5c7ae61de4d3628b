package credentials

import (
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
)

// DaemonRoster returns the part of the roster that TaskManagers and workers need. People never connect to those.
func (c *Credentials) DaemonRoster() *weirpb.Roster {
	grants := slices.Clone(c.Roster().GetGrants())
	return &weirpb.Roster{Grants: slices.DeleteFunc(grants, func(g *weirpb.Grant) bool { return !Role(g.Role).Includes(Daemon) })}
}

// WorkerAccess returns what a TaskManager shares with its workers.
func (c *Credentials) WorkerAccess() *weirpb.WorkerAccess {
	t := c.trust.Load()
	return &weirpb.WorkerAccess{File: t.pem, Roster: t.roster}
}

// SetWorkerAccess replaces a worker's file and roster by its TaskManager's.
func (c *Credentials) SetWorkerAccess(access *weirpb.WorkerAccess) error {
	f, err := parseFile(access.File)
	if err == nil {
		c.change(func(*trust) *trust { return newTrust(f, access.Roster) })
	}
	return err
}

// FirstReleasePEM returns a file for a worker that knows no roster. Its authorities admit the daemons that the roster admits now.
func (c *Credentials) FirstReleasePEM() []byte {
	t := c.trust.Load()
	if t.grants[t.id] == nil {
		return t.pem
	}
	data := slices.Concat(encode(certificateBlock, t.chain[0].Raw), encode(keyBlock, t.key))
	for _, grant := range t.roster.Grants {
		if InForce(grant) {
			data = append(data, encode(certificateBlock, grant.Anchor)...)
		}
	}
	return data
}
