package stream

import (
	"reflect"

	"github.com/weirstream/weir/internal/describe"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/stream/graph"
	"github.com/weirstream/weir/taskmanager/exchange"
	"github.com/weirstream/weir/taskmanager/guard"
	"github.com/weirstream/weir/taskmanager/task"
)

// maxCombinedBytes is the size of the largest accumulator that is worth sending in place of a few records.
const maxCombinedBytes = 256

// combines reports whether records may be folded before they are sent to their key's subtask, with no change to any result.
func combines[K comparable, T, Acc any](w Windowed[K, T], f fold[T, Acc]) bool {
	acc := reflect.TypeFor[Acc]()
	fitsAPart := graph.CodecOf[exchange.Part[K, Acc]]() != nil && !canGrow[Acc]() && acc.Size() <= maxCombinedBytes
	inPanes := !w.windows.wall && w.windows.kind != inSessions
	return f.merge != nil && inPanes && fitsAPart && !hasFloats(acc)
}

// hasFloats reports whether a type holds floating-point numbers, whose sum depends on how they are grouped.
func hasFloats(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Float32, reflect.Float64, reflect.Complex64, reflect.Complex128:
		return true
	case reflect.Array:
		return hasFloats(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if hasFloats(field.Type) {
				return true
			}
		}
	}
	return false
}

// combined returns the windows' input with a combiner on its edges.
func combined[K comparable, T, Acc any](w Windowed[K, T], f fold[T, Acc]) Stream[T] {
	return Stream[T]{w.in.stream.feeds.Combined(func(op *task.Operator, edge *plan.Edge, sendRecord func(T)) func(T) {
		cuts := w.windows.cuts()
		return exchange.NewCombiner(op, edge, exchange.Combining[K, T, Acc]{
			Key: w.in.key, KeyCodec: w.in.codec, PartCodec: graph.CodecOf[exchange.Part[K, Acc]](), First: f.first, Add: f.add,
			PaneOf: func(t int64) exchange.Pane {
				in := cuts.paneOf(t)
				return exchange.Pane{Start: in.start, End: in.end, Due: in.firstEnd}
			},
		}, sendRecord)
	})}
}

// setPartInput declares the input that takes what the combiners make.
func setPartInput[K comparable, Acc any](s *Scope[K], add func(Acc)) {
	type part = exchange.Part[K, Acc]
	handle := func(p part) error {
		add(p.Value)
		return nil
	}
	c := graph.CodecOf[part]()
	ofHandler := guard.Config[part]{
		Kind: guard.Handler, Combined: true,
		Describe: func(p part) string { return "records that were combined into " + describe.Value(p.Value) },
	}
	s.instance.SetCombinedInput(c.Schema().String(), exchange.NewKeyedInput(s.keyed, c, func(p part) K { return p.Key }, handle,
		exchange.KeyGuard[part](graph.CombinedInput, nil), ofHandler))
}
