// Package task runs one subtask of one chain of operators. [Task] explains how.
//
// The package knows no record's type. Package stream/graph fills a task with typed operators,
// which call each other directly. They meet the task at the two ends of the chain:
// a [Source] or an [Input] at its head, and the outlets of channels at its tail.
package task
