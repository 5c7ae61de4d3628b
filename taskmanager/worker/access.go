package worker

import (
	"context"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/credentials"
	"github.com/weirstream/weir/internal/retry"
)

// credentials returns those that the TaskManager has given. One of the first release gives no roster.
func (p *Process) credentials() (*credentials.Credentials, error) {
	if p.init.Access == nil {
		return credentials.Parse(p.init.Credentials)
	}
	creds, err := credentials.Parse(p.init.Access.File)
	if err == nil {
		creds.SetRoster(p.init.Access.Roster)
	}
	return creds, err
}

// renewConnections moves the worker's connections to its present credentials after each signal, and tells the TaskManager.
func (p *Process) renewConnections(ctx context.Context, creds *credentials.Credentials, changed <-chan struct{}) {
	for {
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
		id := creds.ID()
		// A peer refuses the new key until its own TaskManager has passed it the roster.
		if retry.Do(ctx, nil, retry.Call{Action: "renew the connections"}, creds.Renew) == nil {
			p.send(&weirpb.Event{Event: &weirpb.Event_Renewed{Renewed: id}})
		}
	}
}
