// Package kafka tests jobs from Kafka to Kafka on real processes, with kcat as
// the judge of their output. `make test-connectors` runs it.
package kafka
