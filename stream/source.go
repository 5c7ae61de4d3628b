package stream

import (
	"context"
	"time"

	"github.com/weirstream/weir/taskmanager/source"
)

// Source is the set-up function of an operator that reads records of type T from
// outside the job. P is a position in its input, which checkpoints save.
type Source[T, P any] func(*Subtask) Reader[T, P]

// Reader reads one subtask's share of a source.
//
// The input consists of splits, such as partitions or pieces of files. Every
// subtask lists them all, and Weir has it read those that it owns. Both methods
// may run beside the subtask's handlers, and Read runs for several splits at once. After
// a [Retryable] error they are called again, Read with the position reached.
type Reader[T, P any] interface {
	// List adds the splits that exist now. It is first called before anything is read.
	List(ctx context.Context, listing *Listing[P]) error
	// Read emits a split's records from its position on. It returns nil at the split's end.
	Read(ctx context.Context, split Split[P], out *Output[T, P]) error
}

// Locator is a [Reader] that can say where a record is, for error messages.
type Locator[P any] interface {
	// Locate describes the record that ends at the split's position.
	Locate(Split[P]) string
}

// Series is a [Reader] that may keep finding splits which end, each later in
// event time than the last. With event time, one subtask reads them all, so its
// watermark waits for no other subtask's listings.
type Series interface {
	// IsSeries is called once, at set-up.
	IsSeries() bool
}

// Solo is a [Reader] whose splits may all have to be read by one subtask, with or
// without event time, because it must know of one split to read another.
type Solo interface {
	// IsSolo is called once, at set-up.
	IsSolo() bool
}

// Elastic is a [Reader] that makes its splits to suit the parallelism. Autoscaling
// otherwise gives a source no more readers than it has splits.
type Elastic interface {
	// IsElastic is called once, at set-up.
	IsElastic() bool
}

// Verifier is a [Reader] that can tell beforehand whether it is able to read a split from its position.
type Verifier[P any] interface {
	// Verify is called for each of the subtask's splits before a new job or a new version takes its first checkpoint.
	// So its error fails a job at the start, and rolls an upgrade back. It is not called after a crash or a rescale.
	Verify(context.Context, Split[P]) error
}

// CheckpointListener is a [Reader] that wants to know which positions are safe.
type CheckpointListener[P any] interface {
	// Checkpointed gets the subtask's splits as a checkpoint that is now complete
	// saved them. It is called off the subtask's goroutine, and must not block.
	Checkpointed([]Split[P])
}

// Split is a part of a source's input that is read in order.
type Split[P any] struct {
	// Name and Index identify the split for ever. Splits that differ only in
	// their index, such as a topic's partitions, are spread evenly.
	Name  string
	Index int
	// Position is where reading goes on. Weir never changes one in place, and neither may a reader.
	Position P
	// Endless says that Read may wait for new data. All such splits are read at once, and others in turn.
	Endless bool
	// Reopenable says that Read costs little to end and to call again from the position reached. With event
	// time and many splits, Weir then finds out where each begins, so that those still unread hold time back no further.
	Reopenable bool
	// Finished says that the split was read to its end. Weir sets it.
	Finished bool
}

// Listing is one look at a source's input.
type Listing[P any] struct {
	// First says that the source starts afresh: it has never listed before, nor was it restored.
	First bool
	// Known holds this subtask's splits so far, in no particular order.
	Known []Split[P]
	// Restored holds the splits of all subtasks as the snapshot saved them, in the first listing after a restore.
	Restored []Split[P]

	found *source.Listing[P]
}

// Add adds a split, with the position to start at. A split that is known keeps its own position.
func (l *Listing[P]) Add(split Split[P]) { l.found.Add(source.Split[P](split)) }

// Owns reports whether a split is this subtask's, so that a reader can spare itself work on the others.
// Give every split that exists to Owns or Add, for event time waits until its owner has found it too.
func (l *Listing[P]) Owns(name string, index int) bool { return l.found.Owns(name, index) }

// Forget drops a known split that is not being read. If it is added again, it starts anew.
func (l *Listing[P]) Forget(name string, index int) { l.found.Forget(name, index) }

// Again asks for another listing after d. Without it, the source ends when its splits do.
// With event time it may come sooner: a watermark waits for a listing, so that no new split is late.
//
// While event time moves, each subtask lists up to five times a second, and more often in a replay. Results
// then wait for up to 0.4 s, or about ten times as long as a listing takes. They wait for two checkpoints if
// a new split belongs to another subtask. Event time stands still while listings fail, or take longer than
// both half a second and the checkpoint interval. A new split's records can still be late, if they are older
// than its subtask's watermark was when the split appeared.
func (l *Listing[P]) Again(d time.Duration) { l.found.Again(d) }
