// Package credentials authenticates every link of a cluster, and says what its other end may do.
//
// Each process holds a PEM file with a key and a certificate, and every gRPC link is mutual TLS. There are two kinds of file:
//
//   - The cluster's own file has a certificate that an authority has signed. The authority's key is thrown away. JobManagers
//     hold this file, and on one machine so does everybody else.
//   - An issued file, for a person, a service or a TaskManager, has a certificate that it has signed itself, and the
//     authority's certificate by which to know the JobManagers. It is worth only what the roster says of its key.
//
// The roster gives each key a name, a role and an expiry, or says that it is revoked. It lives in etcd. JobManagers read
// it there, the leader sends it to TaskManagers, and they pass it to their workers. A server closes a connection as soon as
// the roster no longer admits its client. So an emptied etcd admits only the cluster's own file, and an etcd that is restored
// from a backup forgets the revocations since.
//
// A rotation adds a second cluster key to the roster, and later revokes the first. In between, each daemon reads its
// new file (see [Credentials.Reload]), and proves the new key on the connections that it has open (see [Credentials.Renew]),
// so none is interrupted. The former key endorses the new one, so that files and read tokens which know only the former
// still recognize the JobManagers. Those who have no roster, such as a command or a TaskManager that is starting, would
// therefore also take a holder of the former key for a JobManager, until their own file is issued again.
package credentials

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"

	weirpb "github.com/weirstream/weir/api/proto"
)

// Credentials are one process's file, what it knows of the roster, and the connections that depend on them.
// They are safe for concurrent use.
type Credentials struct {
	// path is empty unless the file was read from a disk.
	path    string
	trust   atomic.Pointer[trust]
	refused atomic.Bool

	// mu guards the maps, and is held to replace trust.
	mu       sync.Mutex
	accepted map[*accepted]struct{}
	// dialed has the id of the key that each connection is known to belong to.
	dialed map[*grpc.ClientConn]string
}

// Parse reads the contents of a credentials file.
func Parse(data []byte) (*Credentials, error) {
	f, err := parseFile(data)
	if err != nil {
		return nil, err
	}
	c := &Credentials{accepted: map[*accepted]struct{}{}, dialed: map[*grpc.ClientConn]string{}}
	c.trust.Store(newTrust(f, nil))
	return c, nil
}

// PEM returns the contents of the credentials file.
func (c *Credentials) PEM() []byte { return slices.Clone(c.trust.Load().pem) }

// ID names the file's key in the roster.
func (c *Credentials) ID() string { return c.trust.Load().id }

// Role returns the role that the file was made for. Only the roster decides what others let its holder do.
func (c *Credentials) Role() Role { return c.trust.Load().role }

// SetRoster replaces the roster, which must not be changed afterwards. It closes the connections of those whom
// the roster no longer admits.
func (c *Credentials) SetRoster(roster *weirpb.Roster) {
	c.change(func(t *trust) *trust { return newTrust(t.file, roster) })
}

// Roster returns the roster, which must not be changed. It is nil until one is set.
func (c *Credentials) Roster() *weirpb.Roster { return c.trust.Load().roster }

// Lapsed reports whether the roster lists these credentials as revoked or expired.
func (c *Credentials) Lapsed() bool {
	t := c.trust.Load()
	grant := t.grants[t.id]
	return grant != nil && !InForce(grant)
}

// SetRefused records whether the JobManagers have refused this daemon since it last joined them. A daemon that is
// cut off gets no more rosters, so it learns of its revocation only this way.
func (c *Credentials) SetRefused(refused bool) { c.refused.Store(refused) }

func (c *Credentials) change(next func(*trust) *trust) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.trust.Store(next(c.trust.Load()))
	for a := range c.accepted {
		c.judge(a)
	}
}

// Reload reads the file again, and reports whether it has changed. It keeps the former contents, with an error, unless
// the cluster admits the new ones with the given role. A wrong file must not cut a daemon off from its jobs.
func (c *Credentials) Reload(role Role) (changed bool, err error) {
	if c.path == "" {
		return false, nil
	}
	data, err := os.ReadFile(c.path)
	t := c.trust.Load()
	if err != nil || bytes.Equal(data, t.pem) {
		return false, err
	}
	f, err := parseFile(data)
	if err != nil {
		return false, fmt.Errorf("%s: %w", c.path, err)
	}
	holder, err := t.identify(f.chain)
	if errors.Is(err, errStranger) && (c.Lapsed() || c.refused.Load()) {
		// This process has been cut off, so its roster is out of date, and it has nothing to lose.
		holder, err = Caller{Name: f.name, Role: f.role}, nil
	}
	if err == nil {
		err = holder.May("this daemon", role)
	}
	if err != nil {
		return false, fmt.Errorf("%s: %s", c.path, Reason(err))
	}
	c.change(func(t *trust) *trust { return newTrust(f, t.roster) })
	return true, nil
}

// DefaultPath is where every command looks for the credentials file.
func DefaultPath() (string, error) {
	dir, err := os.UserConfigDir()
	if err != nil {
		return "", fmt.Errorf("find the credentials file (name it with --credentials): %w", err)
	}
	return filepath.Join(dir, "weir", "credentials.pem"), nil
}

// Read reads a credentials file. If there is none, the error matches [fs.ErrNotExist].
func Read(path string) (*Credentials, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read credentials: %w", err)
	}
	c, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("read credentials %s: %w", path, err)
	}
	c.path = path
	return c, nil
}

// ReadOrCreate reads a credentials file, writing a new cluster's first if there
// is none. Processes that race to create it all end up with the same one.
func ReadOrCreate(path string) (*Credentials, error) {
	if c, err := Read(path); !errors.Is(err, fs.ErrNotExist) {
		return c, err
	}
	if err := Create(path); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return Read(path)
}

// Create writes a new cluster's credentials, as [Credentials.WriteNew] does.
func Create(path string) error {
	c, err := Generate()
	if err != nil {
		return fmt.Errorf("create credentials %s: %w", path, err)
	}
	return c.WriteNew(path)
}

// WriteNew writes the file, for its owner's eyes only. It never replaces a file: the error then matches [fs.ErrExist].
func (c *Credentials) WriteNew(path string) error {
	if err := writeNew(path, c.PEM()); err != nil {
		return fmt.Errorf("create credentials %s: %w", path, err)
	}
	return nil
}

// writeNew writes a file that appears whole or not at all. It links the file into place, since a rename would
// replace a file that has the name already.
func writeNew(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), ".credentials-*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(data)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Link(f.Name(), path)
}
