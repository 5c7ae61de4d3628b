// Package state holds the keyed state and timers of one subtask of one operator.
//
// Start with [Table], whose comment explains how the state lies in memory, how it is saved while the task goes
// on, and which goroutine may touch what. [Value], [List], [Map] and [Timer] are the handles through which an
// operator uses a table, and [Keys] chooses the key that they act on.
//
// A [Backend] saves and restores a table. The heap backend keeps all state in the table. The pebble backend
// puts a [Store] on disk behind the table, which then serves as a cache.
package state
