package stream

import (
	"context"
	"errors"

	"github.com/weirstream/weir/stream/graph"
	"github.com/weirstream/weir/taskmanager/source"
)

// Read starts a stream from a source.
//
// The id names the source's positions in snapshots, so keep it when the job changes.
func Read[T, P any](job *Job, id string, source Source[T, P], options ...ConnectorOption) Stream[T] {
	n := job.graph().Add("Read", id)
	if replacement, ok := graph.Swapped[Source[T, int]](n); ok {
		keepReplaced(n, source)
		return read(n, replacement, options)
	}
	return read(n, source, options)
}

func read[T, P any](n *graph.Node, setUp Source[T, P], options []ConnectorOption) Stream[T] {
	out := graph.NewPort[T](n)
	n.SetUpAsHead(func(i *graph.Instance) {
		s := newSubtask(i).apply(options)
		emit, reader := out.Emitter(i), setUp(s)
		if reader == nil {
			s.Refuse(errors.New("the source's set-up function returned no reader"))
			return
		}
		if positions, ok := newSpec[P](s, source.StateName, nil); ok {
			source.Declare(s.op, source.Config[T, P]{
				Reader: adapt(reader), Positions: positions, Time: n.EventTime, Stamps: i.Stamps(), Emit: emit,
				Reject: func(position, reason string, data []byte) error {
					return s.Reject(Reject{Position: position, Reason: reason, Data: data})
				},
			})
		}
	})
	return Stream[T]{out.MustBeRead().Stream()}
}

// adapt turns a connector's reader, with whichever optional interfaces it has, into what package source drives.
func adapt[T, P any](reader Reader[T, P]) source.Reader[T, P] {
	adapted := source.Reader[T, P]{
		List: func(ctx context.Context, l *source.Listing[P]) error {
			return reader.List(ctx, &Listing[P]{First: l.First, Known: splitsOf(l.Known), Restored: splitsOf(l.Restored), found: l})
		},
		Read: func(ctx context.Context, split source.Split[P], out *source.Output[T, P]) error {
			return reader.Read(ctx, Split[P](split), &Output[T, P]{out})
		},
	}
	if locator, ok := reader.(Locator[P]); ok {
		adapted.Locate = func(split source.Split[P]) string { return locator.Locate(Split[P](split)) }
	}
	if verifier, ok := reader.(Verifier[P]); ok {
		adapted.Verify = func(ctx context.Context, split source.Split[P]) error { return verifier.Verify(ctx, Split[P](split)) }
	}
	if listener, ok := reader.(CheckpointListener[P]); ok {
		adapted.Checkpointed = func(splits []source.Split[P]) { listener.Checkpointed(splitsOf(splits)) }
	}
	if series, ok := reader.(Series); ok {
		adapted.Series = series.IsSeries()
	}
	if solo, ok := reader.(Solo); ok {
		adapted.Solo = solo.IsSolo()
	}
	if elastic, ok := reader.(Elastic); ok {
		adapted.Elastic = elastic.IsElastic()
	}
	return adapted
}

func splitsOf[P any](splits []source.Split[P]) (converted []Split[P]) {
	for _, split := range splits {
		converted = append(converted, Split[P](split))
	}
	return converted
}
