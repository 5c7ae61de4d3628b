// Package cluster starts real Weir clusters for tests and benchmarks.
//
// Each cluster has its own credentials, folders and loopback ports, so tests can
// run side by side. Its processes end with the test, or with the test's own
// process if that dies first. When a test fails, their logs are printed. Under
// go test -race, every binary is built with the race detector, and a race in any
// process fails the test.
//
//	c := cluster.Start(t, cluster.Options{TaskManagers: 2})
//	c.Must("submit", cluster.Binary(t, "examples/wordcount"), "-p", "2", "--", "--input", in, "--output", out)
//	c.AwaitCheckpoints("wordcount", 2)
//	c.TaskManagers[0].Kill()
//	c.AwaitFinished("wordcount")
//	lines := cluster.Committed(t, out)
package cluster

// T is the part of [testing.TB] that a cluster needs, so that a program can stand in for a test.
type T interface {
	Helper()
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
	Cleanup(func())
	TempDir() string
}
