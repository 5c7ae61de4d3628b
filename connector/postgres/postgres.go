// Package postgres writes a stream of structs to a PostgreSQL table, exactly once.
//
// Rows wait in checkpoint storage until their checkpoint is complete, and are
// then copied in short transactions, each of which also moves a marker in the
// table weir_markers_v1. The server needs no settings and no extension.
//
// A field goes to the column that has its name, whatever the letter case and
// underscores. The tag `db:"name"` names another, and `db:"-"` none.
package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weirstream/weir/stream"
)

// Table says where a sink writes.
type Table struct {
	// URL is a connection string with no password, such as postgres://weir@db/shop?sslmode=verify-full.
	URL string
	// Password, if set, is read for each connection.
	Password stream.Secret
	// Schema and Name are taken as they are, with no quotes and no folding of
	// case. With no Schema, the user's search path finds the table.
	Schema, Name string
	// Rejects names a table in the same schema for the rows that the server
	// refuses, and is created if need be. Without it, such a row fails the job.
	Rejects string
}

// Append returns a sink that adds a row for each record.
func Append[T any](table Table) stream.Sink[T] {
	fields, err := fieldsOf(reflect.TypeFor[T]())
	return sink[T](table, fields, err, firstPatience)
}

// Upsert ends a stream in a sink that adds a row for each record, or replaces
// the one with the same values in the key columns. The table needs a primary key
// or unique index on exactly those.
//
// The last record of a key wins. Only one subtask can say which that is, so
// Upsert takes the stream and partitions it by the key itself.
func Upsert[T any](in stream.Stream[T], id string, table Table, key ...string) {
	fields, err := fieldsOf(reflect.TypeFor[T]())
	if err == nil {
		err = markKey(fields, key)
	}
	stream.KeyBy(in, router[T](fields)).Write(id, sink[T](table, fields, err, firstPatience))
}

func sink[T any](table Table, fields []field, mistake error, leastPatience time.Duration) stream.Sink[T] {
	return func(s *stream.Subtask) func(T) error {
		config, err := table.parse()
		for _, err := range []error{err, mistake} {
			if err != nil {
				s.Refuse(err)
			}
		}
		w := &writer{
			s: s, table: table, config: config, fields: fields, patience: patience{leastPatience, leastPatience},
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

// hasPassword errs on the safe side, since a password that is not escaped can
// pass for a port and a path, which errors would quote.
var hasPassword = regexp.MustCompile(`(?is)password\s*=|:.*@`)

// parse checks the settings. Its errors never quote the URL.
func (t Table) parse() (*pgx.ConnConfig, error) {
	switch afterScheme := strings.TrimPrefix(strings.TrimPrefix(t.URL, "postgres://"), "postgresql://"); {
	case t.URL == "":
		return nil, errors.New("postgres.Table.URL is empty: give one such as postgres://user@host/database")
	case hasPassword.MatchString(afterScheme):
		return nil, errors.New("postgres.Table.URL holds a password: put it in the secrets folder, and name that file in Password " +
			"(write any other @ as %40)")
	case t.Name == "":
		return nil, errors.New("postgres.Table.Name is empty: name the table to write to")
	case t.Rejects == t.Name:
		return nil, errors.New("postgres.Table.Rejects is the same as Name: give rejects a table of their own")
	}
	if err := cmp.Or(checkName("Schema", t.Schema), checkName("Name", t.Name), checkName("Rejects", t.Rejects)); err != nil {
		return nil, err
	}
	config, err := pgx.ParseConfig(t.URL)
	if bad, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		bad.ConnString = "postgres.Table.URL"
	}
	return config, err
}

// checkName refuses a name that the server would cut short, and so take for another.
func checkName(setting, name string) error {
	const limit = 63
	if len(name) > limit || strings.ContainsRune(name, 0) {
		return fmt.Errorf("postgres.Table.%s must have at most %d bytes, and no NUL", setting, limit)
	}
	return nil
}
