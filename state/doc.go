// Package state holds the keyed state and timers of one subtask of one operator.
//
// A [Table] gives each key a row and each declared state a column, so a record
// costs one lookup however many states it touches:
//
//	key ─ index ─▶ row ─▶ one cell in each column: a value, list, map or timer
//
// Time passes in epochs. Freezing the table ends one, and gives an [Image] that
// another goroutine can write out while the task goes on: pages and tree nodes
// are stamped with the epoch that last changed them, and copied before a later
// epoch does. The same stamps tell an image what changed.
//
// A [Backend] saves and restores a table. The heap backend keeps everything in
// it. The pebble backend puts a [Store] behind it, which makes it a cache.
//
// Only an image may be used from a goroutine other than the task's.
package state
