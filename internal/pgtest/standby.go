//go:build connectors

package pgtest

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// StartStandby starts a copy of the server that follows it, asynchronously unless the test sets synchronous_standby_names.
func (s *Server) StartStandby(t testing.TB) *Server {
	t.Helper()
	standby, err := newServer(s.bin, func(standby *Server) error {
		backup := standby.command("pg_basebackup", "--pgdata=data", "--write-recovery-conf", "--checkpoint=fast", "--no-sync",
			"--dbname="+urlOf("admin", s.address, "postgres"))
		backup.Env = append(backup.Env, "PGPASSWORD="+Password)
		if output, err := backup.CombinedOutput(); err != nil {
			return fmt.Errorf("pg_basebackup: %w\n%s", err, output)
		}
		return standby.startOnAFreePort()
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(standby.Close)
	return standby
}

// CopySlot gives a standby that has crashed one of the server's replication slots, as Patroni does.
func (s *Server) CopySlot(t testing.TB, slot string, standby *Server) {
	t.Helper()
	folder := filepath.Join("data", "pg_replslot", slot)
	cmd := exec.Command("install", "-D", filepath.Join(s.dir, folder, "state"), filepath.Join(standby.dir, folder, "state"))
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.owner}
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("copy slot %s: %v\n%s", slot, err, output)
	}
}

// Promote starts a standby that has crashed, and makes it a primary.
func (s *Server) Promote(t testing.TB) {
	t.Helper()
	if err := s.Resume(); err != nil {
		t.Fatal(err)
	}
	s.Administer(t, "select pg_promote()")
}

// On returns the database's copy on a standby.
func (d *Database) On(standby *Server) *Database {
	return &Database{URL: urlOf("weir", standby.address, d.name), t: d.t, server: standby, name: d.name}
}

// FailoverURL leads to whichever is the primary: the database's server, or a standby.
func (d *Database) FailoverURL(standby *Server) string {
	return urlOf("weir", d.server.address+","+standby.address, d.name) + "&target_session_attrs=read-write"
}
