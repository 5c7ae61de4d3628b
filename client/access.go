package client

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/credentials"
)

// IssueCredentials writes a new file at path, and has the cluster admit its holder until a time.
// The role is "view", "operate", "deploy" or "daemon". The key is made here, and is sent nowhere.
func (c *Client) IssueCredentials(ctx context.Context, path, name, role string, expires time.Time) (*weirpb.Grant, error) {
	issued, err := c.credentials.Issue(name, credentials.Role(role), expires)
	if err != nil {
		return nil, err
	}
	return c.admit(ctx, issued, path)
}

// RotateCredentials writes the cluster's next credentials at path, and has the cluster admit them beside the present ones.
// It returns the id of the present ones, which are to be revoked once every daemon has the new file.
func (c *Client) RotateCredentials(ctx context.Context, path string) (formerID string, err error) {
	next, err := c.credentials.Successor()
	if err == nil {
		_, err = c.admit(ctx, next, path)
	}
	return c.credentials.ID(), err
}

// admit writes the file first, so that the cluster admits no key that has been lost.
func (c *Client) admit(ctx context.Context, issued *credentials.Credentials, path string) (*weirpb.Grant, error) {
	if err := issued.WriteNew(path); errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("%s exists, and credentials never replace a file: name another", path)
	} else if err != nil {
		return nil, err
	}
	grant := issued.Grant()
	if _, err := call(ctx, c, func(l *leader) (*weirpb.AdmitResponse, error) { return l.access.Admit(ctx, grant) }); err != nil {
		return nil, errors.Join(err, os.Remove(path))
	}
	return grant, nil
}

// RevokeCredentials ends all the credentials that have a name, or those that have an id, with their links and tokens.
// Unless force is set, it refuses while a daemon or a worker uses them.
func (c *Client) RevokeCredentials(ctx context.Context, nameOrID string, force bool) ([]*weirpb.Grant, error) {
	response, err := call(ctx, c, func(l *leader) (*weirpb.RevokeResponse, error) {
		return l.access.Revoke(ctx, &weirpb.RevokeRequest{NameOrId: nameOrID, Force: force})
	})
	return response.GetRevoked(), err
}

// Grants lists the credentials that the cluster knows, oldest first, lapsed ones included.
func (c *Client) Grants(ctx context.Context) ([]*weirpb.Grant, error) {
	roster, err := call(ctx, c, func(l *leader) (*weirpb.Roster, error) { return l.access.GetRoster(ctx, &weirpb.GetRosterRequest{}) })
	return roster.GetGrants(), err
}

// Changes returns who has changed a job, oldest first. With no name it returns all changes, also those of credentials.
func (c *Client) Changes(ctx context.Context, job string) ([]*weirpb.Change, error) {
	response, err := call(ctx, c, func(l *leader) (*weirpb.ListChangesResponse, error) {
		return l.access.ListChanges(ctx, &weirpb.ListChangesRequest{Job: job})
	})
	return response.GetChanges(), err
}
