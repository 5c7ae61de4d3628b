package stream

import (
	"errors"

	"github.com/weirstream/weir/taskmanager/operatorstate"
)

// Lookup pairs each left record with the row that its key has in a changing table when the record comes, or with nil if it has none.
//
// No record is read until the table has all that its sources held when the job began, such as the first copy of a
// database's table. From then on records wait for nothing, and the table holds no watermark back. So neither side needs
// event time, but a replay may see later rows than a live run did. [AsOf] gives the same result each time.
//
// keep says how long a row is kept after its change: it is [KeepForever] or a [TTL].
func Lookup[K comparable, L, R any](j Joined[K, L, Change[R]], id string, keep StateOption, options ...Option) Stream[Pair[L, *R]] {
	return process(j.left, "Lookup", id, func(s *Scope[K], emit func(Pair[L, *R])) func(L) error {
		rows := NewValue[R](s, "row", mustKeep(s.Subtask, keep))
		if configOf(keep).byEventTime {
			s.Refuse(errors.New("its table does not go by event time: give it KeepForever or a TTL"))
		}
		Input(s, j.right, func(change Change[R]) error {
			if change.Deleted {
				rows.Clear()
			} else {
				rows.Set(change.Row)
			}
			return nil
		})
		loadFirst(s.Subtask, 1)
		return func(record L) error {
			result := Pair[L, *R]{Left: record}
			if row, ok := rows.Get(); ok {
				result.Right = &row
			}
			emit(result)
			return nil
		}
	}, options...)
}

// loadFirst makes a keyed input a table that is loaded first.
func loadFirst(s *Subtask, input int) {
	s.instance.LoadKeyedFirst(input)
	// A broadcast table with no rows saves whether the first load is in.
	key, _ := newMapKey[bool](s, "loaded")
	spec, _ := newSpec[bool](s, "loaded", nil)
	operatorstate.DeclareTable(s.op, input, key, spec)
}
