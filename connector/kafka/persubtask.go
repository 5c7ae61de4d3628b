package kafka

import "github.com/weirstream/weir/stream"

// Use says what a subtask does with a format.
type Use struct {
	// Writes is true in a sink, and false in a source.
	Writes bool
	// Keys says that the format is that of the records' keys. It is shown each key as a record's Value.
	Keys bool
	// Topics are those that the input or the output names. Records may also have others.
	Topics []string
}

// PerSubtask returns a format that each source or sink subtask makes for itself as it is set up,
// so that the format can read secrets and add hooks. Its own Decode and Encode are nil: to wrap those, use [Format.For].
func PerSubtask[T any](setUp func(*stream.Subtask, Use) Format[T]) Format[T] {
	return Format[T]{setUp: setUp}
}

// For returns the format as one subtask has it. Call it while the subtask is set up.
func (f Format[T]) For(s *stream.Subtask, use Use) Format[T] {
	if f.setUp == nil {
		return f
	}
	made := f.setUp(s, use).For(s, use)
	if f.Decode != nil {
		made.Decode = f.Decode
	}
	if f.Encode != nil {
		made.Encode = f.Encode
	}
	if f.topic != nil {
		made.topic = f.topic
	}
	return made
}

// wrapped makes a format from another: at once, or for each subtask if the other is made that way.
func wrapped[T, U any](inner Format[T], wrap func(Format[T]) Format[U]) Format[U] {
	if inner.setUp == nil {
		return wrap(inner)
	}
	return PerSubtask(func(s *stream.Subtask, use Use) Format[U] { return wrap(inner.For(s, use)) })
}
