// Package stream is the API for writing Weir jobs.
//
// A job is a main package that calls [Main] and builds a graph: [Read] starts a
// [Stream], functions such as [Map], [KeyBy] and [Process] derive others, and
// [Stream.Write] ends one.
//
// # Set-up functions
//
// An operator that has state, timers, several inputs or connections is given a
// set-up function. It declares those things and returns the handler for each
// record. It runs once at planning, and once for each parallel subtask, so it
// must declare the same things every time and do no I/O: use [Subtask.OnOpen].
//
// A subtask's handlers, timers and hooks take turns on one goroutine, and need no locks.
//
// # Records
//
// Records, keys and state are ordinary Go values, with no codec to write. A
// record is only lent to the next operator, so after emitting one that holds a
// slice, map or pointer, expect that it may have been changed, and copy one that
// you keep outside state.
package stream
