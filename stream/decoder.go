package stream

import "github.com/weirstream/weir/stream/graph"

// Decoder is a [Reader] that can decode bytes which a test gives it, as it would those that it reads.
type Decoder[T any] interface {
	// Decode calls emit for each record in raw, and reject for each that it cannot decode. The reader is not
	// open, and must reach nothing outside the process. An error says that the bytes would fail the job.
	Decode(raw []byte, emit func(T), reject func(Reject)) error
}

// keepReplaced lets a test get at the reader of a source that it has replaced.
func keepReplaced[T, P any](n *graph.Node, source Source[T, P]) {
	n.KeepReplaced(func(i *graph.Instance) any { return source(newSubtask(i)) })
}
