// Package mirrors tests, on real processes, that a subtask restarts from its mirror, and that no fault of a mirror
// harms a job. Its tests need the build tag operations.
package mirrors
