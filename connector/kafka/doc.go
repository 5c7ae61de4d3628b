// Package kafka reads and writes Kafka topics.
//
// [Source] reads committed records, and keeps its offsets in checkpoints. [Sink]
// writes exactly once, however long Kafka is away, and [AtLeastOnceSink] writes
// without waiting for a checkpoint. A [Format] turns records into values and back.
// Package registry has the formats whose messages name their schema.
package kafka
