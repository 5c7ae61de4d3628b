//go:build connectors

// Package pgtest runs a private PostgreSQL server for tests.
package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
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
	process           *exec.Cmd
}

// New makes a server and starts it. Call Close when done.
func New() (*Server, error) {
	programs, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if path, err := exec.LookPath("initdb"); err == nil {
		programs = append(programs, path)
	}
	if len(programs) == 0 {
		return nil, errors.New("PostgreSQL is not installed: install Debian's package postgresql, or put initdb on the PATH")
	}
	dir, err := os.MkdirTemp("", "weir-postgres-")
	if err != nil {
		return nil, err
	}
	s := &Server{SecretsDir: dir, bin: filepath.Dir(programs[len(programs)-1]), dir: dir}
	if err := s.create(); err != nil {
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

func (s *Server) create() (err error) {
	password := filepath.Join(s.dir, Secret)
	if err := errors.Join(os.WriteFile(password, []byte(Password+"\n"), 0o644), s.findOwner(), s.findPort()); err != nil {
		return err
	}
	initdb := s.command("initdb", "--no-sync", "--auth=scram-sha-256", "--username=admin", "--pwfile="+password, "--encoding=UTF8", "--locale=C")
	if output, err := initdb.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, output)
	}
	if err := s.Resume(); err != nil {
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

// findPort looks below the ports that the system hands out, so that it stays free while the server is down.
func (s *Server) findPort() (err error) {
	for i := range 1000 {
		var listener net.Listener
		s.address = fmt.Sprint("127.0.0.1:", 10000+(os.Getpid()*7+i)%9000)
		if listener, err = net.Listen("tcp", s.address); err == nil {
			return listener.Close()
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
	s.process = s.command("postgres", "-h", host, "-p", port, "-k", "", "-c", "fsync=off")
	s.process.Stderr = log
	if err := s.process.Start(); err != nil {
		return err
	}
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		if err = s.administer("select"); err == nil {
			return nil
		} else if time.Since(began) > patience {
			text, _ := os.ReadFile(log.Name())
			return fmt.Errorf("PostgreSQL did not start: %w\n%s", err, text[max(len(text)-2000, 0):])
		}
	}
}

// Crash ends the server at once, so that it must recover from its log.
func (s *Server) Crash() {
	if s.process != nil && s.process.Process != nil {
		_ = s.process.Process.Signal(syscall.SIGQUIT)
		_ = s.process.Wait()
	}
	s.process = nil
}

// Close ends the server and removes its files.
func (s *Server) Close() {
	s.Crash()
	_ = os.RemoveAll(s.dir)
}

func (s *Server) url(user, database string) string {
	return fmt.Sprintf("postgres://%s@%s/%s?sslmode=disable", user, s.address, database)
}

func connect(url string) (*pgx.Conn, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	config.Password, config.ConnectTimeout = Password, patience
	return pgx.ConnectConfig(context.Background(), config)
}

func (s *Server) administer(sql string) error {
	conn, err := connect(s.url("admin", "postgres"))
	if err != nil {
		return err
	}
	defer conn.Close(context.Background())
	_, err = conn.Exec(context.Background(), sql)
	return err
}

// Database is one test's own. Its methods end the test when something goes wrong.
type Database struct {
	URL string

	t    testing.TB
	conn *pgx.Conn
}

// NewDatabase makes a database, and runs statements in it.
func (s *Server) NewDatabase(t testing.TB, setUp string) *Database {
	t.Helper()
	name := "test_" + strings.ToLower(rand.Text())
	if err := s.administer("create database " + name + " owner weir"); err != nil {
		t.Fatal(err)
	}
	d := &Database{URL: s.url("weir", name), t: t}
	d.Exec(setUp)
	return d
}

// Connect returns a new connection, which is closed with the test.
func (d *Database) Connect() *pgx.Conn {
	d.t.Helper()
	conn, err := connect(d.URL)
	if err != nil {
		d.t.Fatal(err)
	}
	d.t.Cleanup(func() { conn.Close(context.Background()) })
	return conn
}

// live returns a connection that works, also after a crash.
func (d *Database) live() *pgx.Conn {
	d.t.Helper()
	if d.conn == nil || d.conn.Ping(context.Background()) != nil {
		d.conn = d.Connect()
	}
	return d.conn
}

// Exec runs statements.
func (d *Database) Exec(sql string) {
	d.t.Helper()
	if _, err := d.live().Exec(context.Background(), sql); err != nil {
		d.t.Fatalf("%s: %v", sql, err)
	}
}

// Lines returns a query's rows as the server prints them, with "|" between values.
func (d *Database) Lines(sql string) (lines []string) {
	d.t.Helper()
	result := d.live().PgConn().ExecParams(context.Background(), sql, nil, nil, nil, nil).Read()
	if result.Err != nil {
		d.t.Fatalf("%s: %v", sql, result.Err)
	}
	for _, row := range result.Rows {
		values := make([]string, len(row))
		for i, value := range row {
			if values[i] = string(value); value == nil {
				values[i] = "NULL"
			}
		}
		lines = append(lines, strings.Join(values, "|"))
	}
	return lines
}

// Int returns the one number that a query gives.
func (d *Database) Int(sql string) (n int) {
	d.t.Helper()
	if err := d.live().QueryRow(context.Background(), sql).Scan(&n); err != nil {
		d.t.Fatalf("%s: %v", sql, err)
	}
	return n
}
