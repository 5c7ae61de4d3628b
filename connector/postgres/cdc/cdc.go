// Package cdc reads a PostgreSQL table as a stream of changes: first a copy of
// its rows, and then every insert, update and delete, by logical replication.
//
// Fields are matched to columns as in package postgres. The table needs a primary key, and the server wal_level=logical.
// A string takes any column, as the server prints it. Times are in UTC, and a day of an interval is 24 hours.
// Generated columns cannot be read. See docs/guides/postgres.md.
//
// # How the copy meets the log
//
// One rule holds at every [Position]: the changes emitted so far add up to the table as it was at
// the position's place in the log, for the keys up to the position's last key.
//
// The copy reads a snapshot whose place in the log is known exactly, and emits its rows in the order of their keys.
// A snapshot does not outlive a crash, so the next attempt takes a new one. It first reads the log up to that
// snapshot's place, and emits only the changes of keys that are already copied. Then it goes on copying after the last key.
//
// Taking a snapshot needs a second slot for a moment, and waits for all transactions that have written anything.
// The copy then holds a transaction open until it is complete, which holds back ALTER TABLE and vacuum.
//
// Several connections read and decode the copy, but one subtask emits everything.
// Records from two subtasks have no order, so a key's change could otherwise overtake its copy.
package cdc

import (
	"cmp"
	"errors"
	"reflect"
	"regexp"

	"github.com/weirstream/weir/connector/postgres/internal/catalog"
	"github.com/weirstream/weir/connector/postgres/internal/link"
	"github.com/weirstream/weir/stream"
)

// Table says what a source reads.
type Table struct {
	// URL is a connection string with no password, such as postgres://weir@db/shop?sslmode=verify-full.
	// It must lead to the primary itself, and not to a pooler.
	URL string
	// Password, if set, is read for each connection.
	Password stream.Secret
	// Schema and Name are taken as they are, with no quotes and no folding of
	// case. With no Schema, the user's search path finds the table.
	Schema, Name string
	// Slot names the replication slot, which the source creates. Each source needs its own.
	// The server keeps its log for a slot until the slot is dropped, also when the job is gone.
	Slot string
	// Publication names a publication that lists the table. The source creates it if it is missing. The default is the slot's name.
	Publication string
	// Connections is how many read the first copy at once. The default is 4.
	Connections int
}

const defaultConnections = 4

// Source returns a source of a table's rows and their changes. The key of a change is the table's primary key, and a
// deletion has only the key's fields. An update of the key is a deletion and then a put.
//
// A row that T cannot hold exactly is a [stream.Reject].
func Source[T any](table Table) stream.Source[stream.Change[T], Position] {
	table.Publication = cmp.Or(table.Publication, table.Slot)
	table.Connections = cmp.Or(table.Connections, defaultConnections)
	return func(s *stream.Subtask) stream.Reader[stream.Change[T], Position] {
		server, badSetting := table.parse()
		fields, badRow := catalog.FieldsOf(reflect.TypeFor[T]())
		for _, err := range []error{badSetting, badRow} {
			if err != nil {
				s.Refuse(err)
			}
		}
		return &reader[T]{source: &source{s: s, table: table, server: server, fields: fields, login: stream.NewLogin(s)}}
	}
}

// slotName is what the server allows.
var slotName = regexp.MustCompile(`^[a-z0-9_]{1,63}$`)

// parse checks the settings.
func (t Table) parse() (link.Server, error) {
	server, err := link.Parse("cdc.Table", t.URL, t.Password)
	switch {
	case err != nil:
		return server, err
	case t.Name == "":
		return server, errors.New("cdc.Table.Name is empty: name the table to read")
	case !slotName.MatchString(t.Slot):
		return server, errors.New("cdc.Table.Slot must name this source's replication slot, in 1 to 63 lower-case letters, digits and underscores")
	case t.Connections < 0:
		return server, errors.New("cdc.Table.Connections is negative")
	}
	return server, cmp.Or(link.CheckName("cdc.Table.Schema", t.Schema), link.CheckName("cdc.Table.Name", t.Name),
		link.CheckName("cdc.Table.Publication", t.Publication))
}
