// Package access tests, on real processes, what each role may do, and that credentials change under running jobs.
// It holds only tests, which have the build tag "operations".
package access
