// Package adoption tests, on real processes, what becomes of a job while its only JobManager is away.
// It holds only tests, which have the build tag "operations".
package adoption
