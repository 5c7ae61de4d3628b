//go:build connectors

// Package pgtest runs private PostgreSQL servers, standbys and PgBouncers for tests.
package pgtest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// Password is that of the user in [Database.URL], who owns the database and has no other rights.
	Password = "s3cret /@:'pw"
	// Secret is the password's name in [Server.SecretsDir].
	Secret = "postgres"

	patience = 2 * time.Minute
)

// Server listens on loopback, and dies with the test process.
type Server struct {
	SecretsDir string

	bin, dir, address string
	owner             *syscall.Credential
	process           *os.Process
	exited            chan struct{}
}

// New makes a server and starts it. Call Close when done.
func New() (*Server, error) {
	programs, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if path, err := exec.LookPath("initdb"); err == nil {
		// The other programs lie beside initdb itself, not beside a link to it.
		path, err := filepath.EvalSymlinks(path)
		if err != nil {
			return nil, err
		}
		programs = append(programs, path)
	}
	if len(programs) == 0 {
		return nil, errors.New("PostgreSQL is not installed: install Debian's package postgresql, or put initdb on the PATH")
	}
	return newServer(filepath.Dir(programs[len(programs)-1]), (*Server).create)
}

// newServer makes a folder with the password in it, where create makes the data and starts the server.
func newServer(bin string, create func(*Server) error) (*Server, error) {
	dir, err := os.MkdirTemp("", "weir-postgres-")
	if err != nil {
		return nil, err
	}
	s := &Server{SecretsDir: dir, bin: bin, dir: dir}
	err = errors.Join(os.WriteFile(filepath.Join(dir, Secret), []byte(Password+"\n"), 0o644), s.findOwner())
	if err == nil {
		err = create(s)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Start is [New] for one test.
func Start(t testing.TB) *Server {
	t.Helper()
	s, err := New()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func (s *Server) create() error {
	password := filepath.Join(s.dir, Secret)
	initdb := s.command("initdb", "--no-sync", "--auth=scram-sha-256", "--username=admin", "--pwfile="+password, "--encoding=UTF8", "--locale=C")
	if output, err := initdb.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, output)
	}
	if err := s.startOnAFreePort(); err != nil {
		return err
	}
	return s.administer("create role weir login password $$" + Password + "$$")
}

// findOwner picks another user for root, as whom PostgreSQL will not run.
func (s *Server) findOwner() error {
	if os.Geteuid() != 0 {
		return nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return err
	}
	uid, _ := strconv.Atoi(nobody.Uid)
	gid, _ := strconv.Atoi(nobody.Gid)
	s.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return os.Chown(s.dir, uid, gid)
}

// randomAddress has a port below those that the system hands out, so that it stays free while its server is down.
func randomAddress() string { return fmt.Sprint("127.0.0.1:", 10000+rand.IntN(9000)) }

func (s *Server) startOnAFreePort() (err error) {
	for range 5 {
		s.address = randomAddress()
		err = s.Resume()
		if err == nil {
			break
		}
	}
	return err
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.bin, program), args...)
	cmd.Dir, cmd.Env = s.dir, []string{"PGDATA=" + filepath.Join(s.dir, "data")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.owner, Pdeathsig: syscall.SIGQUIT}
	return cmd
}

// Resume starts a server that has crashed, and waits until it answers.
func (s *Server) Resume() error {
	log, err := os.OpenFile(filepath.Join(s.dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	host, port, _ := net.SplitHostPort(s.address)
	// The machine itself never crashes in a test, so nothing needs to reach its disk.
	cmd, exited := s.command("postgres", "-h", host, "-p", port, "-k", "", "-c", "fsync=off"), make(chan struct{})
	cmd.Stderr = log
	if err := cmd.Start(); err != nil {
		return err
	}
	s.process, s.exited = cmd.Process, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait()
	}()
	for limit := time.After(patience); !s.ready(); {
		select {
		case <-time.After(10 * time.Millisecond):
			continue
		case <-exited:
		case <-limit:
		}
		s.Crash()
		text, _ := os.ReadFile(log.Name())
		return fmt.Errorf("PostgreSQL did not start:\n%s", text[max(len(text)-2000, 0):])
	}
	return nil
}

// ready asks the server's own file, since whatever answers on its port may be another test's.
func (s *Server) ready() bool {
	status, _ := os.ReadFile(filepath.Join(s.dir, "data", "postmaster.pid"))
	return strings.HasPrefix(string(status), fmt.Sprintln(s.process.Pid)) && strings.Contains(string(status), "\nready")
}

// Crash ends the server at once, so that it must recover from its log.
func (s *Server) Crash() {
	if s.process != nil {
		_ = s.process.Signal(syscall.SIGQUIT)
		<-s.exited
	}
}

// Close ends the server and removes its files.
func (s *Server) Close() {
	s.Crash()
	_ = os.RemoveAll(s.dir)
}

func urlOf(user, address, database string) string {
	return fmt.Sprintf("postgres://%s@%s/%s?sslmode=disable", user, address, database)
}

func connect(url string) (*pgx.Conn, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	config.Password, config.ConnectTimeout = Password, patience
	config.DefaultQueryExecMode = pgx.QueryExecModeExec // It works through PgBouncer.
	return pgx.ConnectConfig(context.Background(), config)
}

func (s *Server) administer(sql string) error { return s.administerIn("postgres", sql) }

func (s *Server) administerIn(database, sql string) error {
	conn, err := connect(urlOf("admin", s.address, database))
	if err != nil {
		return err
	}
	defer conn.Close(context.Background())
	_, err = conn.Exec(context.Background(), sql)
	return err
}

// Administer runs statements as the superuser, each by itself.
func (s *Server) Administer(t testing.TB, statements ...string) {
	t.Helper()
	for _, sql := range statements {
		if err := s.administer(sql); err != nil {
			t.Fatalf("%s: %v", sql, err)
		}
	}
}

// AllowReplication restarts the server with what logical replication needs, and gives the user the right to it.
func (s *Server) AllowReplication() error {
	for _, sql := range []string{
		"alter role weir replication", "alter system set wal_level = logical", "alter system set max_connections = 300",
		"alter system set max_replication_slots = 100", "alter system set max_wal_senders = 100",
	} {
		if err := s.administer(sql); err != nil {
			return err
		}
	}
	s.Crash()
	return s.Resume()
}

// ResetPassword undoes a test's change of the user's password.
func (s *Server) ResetPassword(t testing.TB) {
	t.Helper()
	s.Administer(t, "alter role weir password $$"+Password+"$$")
}
