// Package task runs one subtask of one chain of operators.
//
// One goroutine owns a [Task]. Records, timers and barriers take turns on it, so
// operators and their state need no locks. Uploads and commits run beside it, on
// goroutines that the task waits for.
//
// The package knows no record's type. Package stream fills a task with typed
// operators, which call each other directly and meet the task at its ends: a
// [Source] or [Input] at the head, and outlets at the tail.
package task
