package taskmanager

import (
	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
)

// setRoster takes up the leader's roster.
func (c *crew) setRoster(roster *weirpb.Roster) {
	if roster == nil {
		roster = &weirpb.Roster{} // The leader is of the first release.
	}
	if creds := c.daemon.config.Credentials; !proto.Equal(roster, creds.Roster()) {
		creds.SetRoster(roster)
		c.shareAccess()
	}
}

// shareAccess gives every worker the TaskManager's present credentials and roster.
func (c *crew) shareAccess() {
	c.mu.Lock()
	defer c.mu.Unlock()
	command := &weirpb.Command{Command: &weirpb.Command_Access{Access: c.daemon.config.Credentials.WorkerAccess()}}
	for _, m := range c.members {
		m.process.command(command)
	}
}

// credentialsInUse tells the leader whose revocation would cut off this TaskManager, or one of its workers.
func (c *crew) credentialsInUse() (uses []*weirpb.CredentialsUse) {
	own := c.daemon.config.Credentials.InUse()
	for id := range own {
		uses = append(uses, &weirpb.CredentialsUse{Id: id})
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.members {
		if id := *m.process.credentials.Load(); !own[id] {
			uses = append(uses, &weirpb.CredentialsUse{Id: id, Job: m.process.start.Job})
		}
	}
	return uses
}
