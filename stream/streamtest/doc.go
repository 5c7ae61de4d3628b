// Package streamtest tests a job in `go test`, with no cluster.
//
// A test replaces the job's sources with [Input] and its sinks with [Output],
// and then takes steps: it sends a record, moves event time or the wall clock,
// or ends the job. The job runs on Weir's real tasks, state and checkpoints. A
// step returns when the job has done all that follows from it, so a test never
// waits or sleeps.
//
// [Run] runs a test once. [RunWithCrashes] runs it again and again, with crashes
// and rescales, and fails it at the first step whose output differs.
package streamtest
