package stream

// Change is a record that puts or deletes the row of a key. Operators whose results
// change emit it, as do sources of a database's changes, and sinks that update by key take it.
//
// The key is part of the row. Whatever emits changes says which fields make it up.
type Change[T any] struct {
	// Row is the key's new row, which replaces any earlier one. For a deletion it has at least the key's fields.
	Row T `json:"row"`
	// Deleted says that the key has no row any more.
	Deleted bool `json:"deleted,omitempty"`
}
