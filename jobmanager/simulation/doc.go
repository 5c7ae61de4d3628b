// Package simulation tests the control plane's real state machines (package
// lifecycle, the coordinator and the collector's rule) in a simulated world of
// etcd, storage, TaskManagers, workers and a sink. It holds only tests.
//
// TestSeeds lets a seed pick faults and requests, while checkers watch the
// guarantees; then the faults end, and every job must finish. To replay one:
//
//	go test ./jobmanager/simulation -run TestSeeds -seed 42
//
// TestStories plays the scripts in testdata in the same world, and compares what
// the leader does with the transcript under each line. -update rewrites them.
package simulation
