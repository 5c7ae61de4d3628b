package postgres

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/weirstream/weir/connector/postgres/internal/catalog"
	"github.com/weirstream/weir/connector/postgres/internal/link"
	"github.com/weirstream/weir/stream"
)

// Table says where a sink writes.
type Table struct {
	// URL is a connection string with no password, such as postgres://weir@db/shop?sslmode=verify-full.
	// Under the default sslmode, a server that asks for the plain password, as for LDAP, also needs require_auth=password.
	URL string
	// Password, if set, is read for each connection.
	Password stream.Secret
	// Schema and Name are taken as they are, with no quotes and no folding of
	// case. With no Schema, the user's search path finds the table.
	Schema, Name string
	// Rejects names a table in the same schema for the rows that the server
	// refuses, and is created if need be. Without it, such a row fails the job.
	// Its columns are rejected_at, job, sink, position, reason and record. In a record,
	// NaN and text that is not UTF-8 are strings in Go's syntax.
	Rejects string
}

// Append returns a sink that adds a row for each record.
func Append[T any](table Table) stream.Sink[T] {
	fields, err := catalog.FieldsOf(reflect.TypeFor[T]())
	return sink[T](table, records{fields: fields}, err, firstPatience)
}

// Upsert ends a stream in a sink that adds a row for each record, or replaces
// the one with the same values in the key columns. The table needs a primary key
// or unique index on exactly those.
//
// The last record of a key wins. Only one subtask can say which that is, so
// Upsert takes the stream and partitions it by the key itself. Key fields are booleans, integers, strings, times or bytes.
//
// The server decides which keys are equal. So that two spellings of one key meet in one subtask, partitioning ignores times,
// and in strings case, accents, punctuation, spaces, zeros and a number's exponent. A key that is only a time therefore uses one
// subtask. Keys that differ in more have no order among them if a trigger, rounding or a collation merges them: merge those in the job.
//
// The statement is an INSERT ... ON CONFLICT DO UPDATE, and fires triggers as that does. If a key's last record in a batch is refused,
// the one before it stands. An update draws no number for a serial or identity column, except through a view or for a key that a
// trigger rewrites. With grants by column, that takes SELECT and INSERT on such a column even if it has no field.
func Upsert[T any](in stream.Stream[T], id string, table Table, key ...string) {
	fields, err := keyedFieldsOf(reflect.TypeFor[T](), key)
	stream.KeyBy(in, router[T](fields)).Write(id, sink[T](table, records{fields: fields}, err, firstPatience))
}

// Apply is [Upsert] for changes: it puts the row of each, or deletes the row of
// its key. Of a deletion it reads only the key's fields.
//
// Changes of different keys may be reordered. So the job fails at the start if the table has a unique index
// that lacks a key column, an exclusion constraint, or a foreign key to itself. Tables behind a view are not checked.
func Apply[T any](in stream.Stream[stream.Change[T]], id string, table Table, key ...string) {
	fields, err := keyedFieldsOf(reflect.TypeFor[T](), key)
	for i := range fields {
		fields[i].Index = slices.Concat(changeRow.Index, fields[i].Index)
	}
	changes := sink[stream.Change[T]](table, records{fields: fields, areChanges: true}, err, firstPatience)
	stream.KeyBy(in, router[stream.Change[T]](fields)).Write(id, changes)
}

// records describes what a sink takes.
type records struct {
	fields []catalog.Field
	// areChanges says that each record is a [stream.Change], and that the fields are those of its row.
	areChanges bool
}

var (
	changeRow, _     = reflect.TypeFor[stream.Change[struct{}]]().FieldByName("Row")
	changeDeleted, _ = reflect.TypeFor[stream.Change[struct{}]]().FieldByName("Deleted")
)

func sink[T any](table Table, takes records, mistake error, leastPatience time.Duration) stream.Sink[T] {
	return func(s *stream.Subtask) func(T) error {
		server, err := table.parse()
		for _, err := range []error{err, mistake} {
			if err != nil {
				s.Refuse(err)
			}
		}
		w := &writer{
			s: s, table: table, server: server, records: takes, patience: patience{leastPatience, leastPatience},
			login: stream.NewLogin(s), history: newHistory(s, table),
		}
		s.OnOpen(w.open)
		s.OnClose(w.close)
		stage := stream.Staged(func(*stream.Subtask) stream.BatchWriter[T] { return writeTo[T](w) })(s)
		return func(record T) error {
			w.history.staging = true
			return stage(record)
		}
	}
}

// parse checks the settings.
func (t Table) parse() (link.Server, error) {
	server, err := link.Parse("postgres.Table", t.URL, t.Password)
	switch {
	case err != nil:
		return server, err
	case t.Name == "":
		return server, errors.New("postgres.Table.Name is empty: name the table to write to")
	case t.Rejects == t.Name:
		return server, errors.New("postgres.Table.Rejects is the same as Name: give rejects a table of their own")
	}
	return server, cmp.Or(link.CheckName("postgres.Table.Schema", t.Schema), link.CheckName("postgres.Table.Name", t.Name),
		link.CheckName("postgres.Table.Rejects", t.Rejects))
}
