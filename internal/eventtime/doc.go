// Package eventtime holds every rule about watermarks, idleness, pacing and the discovery of splits.
//
// The package only computes. It reads no clock, starts no goroutine and does no I/O,
// so its tests are transcripts. Times are microseconds since the Unix epoch.
//
// Event time travels through three machines, as a [Progress]:
//
//  1. A [Source] works out how far one subtask of a source has come, from the timestamps of its splits.
//  2. [Inputs] merges the progress of the channels that lead into a subtask.
//  3. A [Tracker] follows either of them, lets the subtask's timers fire on the way,
//     and says what the subtask may promise to the subtasks after it.
package eventtime
