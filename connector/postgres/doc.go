// Package postgres writes a stream of structs to a PostgreSQL table, exactly once. Package cdc reads a table and its changes.
// See docs/guides/postgres.md for the common cases.
//
// Rows wait in checkpoint storage until their checkpoint is complete, and are
// then copied in short transactions, each of which also moves a marker in the
// table weir_markers_v1. The server needs no settings and no extension.
//
// # Values
//
// A field goes to the column that has its name, whatever the letter case and underscores. The tag `db:"name"` names
// another, and `db:"-"` none. The fields of embedded structs count as the struct's own.
//
// A domain counts as its base type, and nested slices give up to six dimensions. A date or a timestamp with no zone takes
// the clock reading in the value's own zone. Maps and structs are written as [encoding/json.Marshal] writes a pointer to them.
// Other pairs that pgx can encode in binary work too, such as netip.Addr with inet.
//
// These values would change, so their rows are refused:
//   - a number out of the column's range, such as 1e300 or 1e-300 for real;
//   - an integer that a float column would round, or a driver.Valuer's fraction for an integer column;
//   - nested slices of unequal length;
//   - a []byte for uuid that does not have 16 bytes, an address with a zone, or JSON with text that is not UTF-8.
//
// The server refuses a row with the SQLSTATE classes 21, 22, 23, 27, 44 and P0, and with 54000. No row is blamed for a default
// that fails, or for a constraint or partition key that looks only at columns with no field. Those fail the job.
//
// # Transactions
//
// Each subtask has one connection. No setting, prepared statement or temporary table outlasts a transaction. For its own
// transactions, the sink turns statement_timeout and transaction_timeout off, and synchronous_commit on if it is off.
// It keeps a batch until a synchronous standby has confirmed it, also if that wait is cancelled.
//
// A try ends after a minute. That limit doubles each time, so a batch that is only slow gets through.
// A sink that waits for the locks of a frozen worker ends that worker's session within seconds.
// With none waiting, the server does so after 30 s, unless the worker froze in the middle of a COPY.
//
// # Markers
//
// There is one marker for each run, sink, subtask and target table, and any number of jobs may share their table.
// A job that starts from another's checkpoint writes the batches that wait there, unless its own target has them.
//
// An upgrade may point the sink at a database that has no markers of its run. Pointing it back is reported as a loss of commits,
// since the earlier database lacks the rows in between. Skipping a loss covers all the sink's subtasks, until the server next restarts.
package postgres
