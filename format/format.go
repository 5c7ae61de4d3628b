// Package format says how bytes become records and back. The file and Kafka
// connectors both use it, so the same text gives the same record, or the same
// reject, wherever it comes from.
//
// A [Format] takes one message at a time: a line of a file, or the value of a
// Kafka record. [CSVFile] reads a whole file. A format that needs a large library
// belongs in a package below this one, so that only its users link the library.
package format

// Format makes the decoders and encoders of one kind of message. Each of those
// serves one goroutine at a time, so it may keep buffers and caches. An error
// from either function is a mistake in the options or in the type T.
type Format[T any] struct {
	NewDecoder func() (Decoder[T], error)
	NewEncoder func() (Encoder[T], error)
}

// Decoder fills in a zero record from a message. The record shares no memory
// with the message. An error rejects the message, unless it is marked with
// stream.Retryable or stream.Fatal.
type Decoder[T any] func(message []byte, record *T) error

// Encoder appends a record's message to dst, with no line end. An error rejects the record.
type Encoder[T any] func(dst []byte, record *T) ([]byte, error)
