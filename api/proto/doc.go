// Package weirpb holds Weir's gRPC services and stored messages. `make proto`
// generates all but this file from the .proto files in weir/v1. That path
// keeps their names apart from those of a job's own, in protobuf's one registry.
package weirpb

import "time"

// Protocol is the version of the messages that processes exchange. Processes
// with different versions refuse each other.
const Protocol = 1

// WorkerEnv is set in the environment of a job binary that a TaskManager starts.
const WorkerEnv = "WEIR_WORKER"

// MaxBinarySize is the largest job binary that can be submitted.
const MaxBinarySize = 1 << 30

const (
	// HeartbeatInterval is how often each end of a control stream speaks, at least.
	HeartbeatInterval = 500 * time.Millisecond
	// SilenceLimit is how long either end, or a deployed worker, may say nothing.
	SilenceLimit = 5 * time.Second
	// IsolationLimit is how long a TaskManager keeps its workers while there may be a leader that it cannot reach.
	IsolationLimit = 30 * time.Second
)
