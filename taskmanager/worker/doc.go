// Package worker runs one process's share of one attempt of a job.
//
// An [Attempt] builds the tasks, joins them with channels, passes the
// JobManager's commands to them and sums up their events. [Serve] is the process
// around it, which a TaskManager starts and talks to through two pipes.
package worker
