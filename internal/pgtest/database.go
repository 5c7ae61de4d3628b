//go:build connectors

package pgtest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

// Database is one test's own. Its methods end the test when something goes wrong.
type Database struct {
	URL string

	t      testing.TB
	server *Server
	name   string
	conn   *pgx.Conn
}

// NewDatabase makes a database, and runs statements in it.
func (s *Server) NewDatabase(t testing.TB, setUp string) *Database {
	t.Helper()
	name := fmt.Sprint("test_", rand.Uint64())
	s.Administer(t, "create database "+name+" owner weir")
	d := &Database{URL: urlOf("weir", s.address, name), t: t, server: s, name: name}
	d.Exec(setUp)
	return d
}

// Set gives a setting a default for the database's new connections.
func (d *Database) Set(setting, value string) {
	d.t.Helper()
	d.server.Administer(d.t, fmt.Sprintf("alter database %s set %s = '%s'", d.name, setting, value))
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

// Administer runs statements as the superuser.
func (d *Database) Administer(sql string) {
	d.t.Helper()
	if err := d.server.administerIn(d.name, sql); err != nil {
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
			values[i] = string(value)
			if value == nil {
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
