package stream

import "errors"

// Failed is a record that [TryMap] could not map, and the text of its error.
type Failed[T any] struct {
	Record T      `json:"record"`
	Reason string `json:"reason"`
}

// TryMap is [Map] for a function that can fail. A record that it fails on goes
// to the side output, and the operator's counter "failed" counts it. A
// [Retryable] error is no fault of the record, so it restarts the job instead,
// and a [Fatal] one fails it.
func TryMap[In, Out any](in Stream[In], f func(In) (Out, error), failures *Side[Failed[In]]) Stream[Out] {
	return transform(in, "TryMap", func(s *Subtask, emit func(Out)) func(In) {
		if failures == nil {
			s.Refuse(errors.New("it needs a side output for its failures: make one with NewSide"))
			return nil
		}
		fail, failed := failures.Emitter(s), s.Counter("failed")
		return guard(s, func(record In) error {
			switch result, err := f(record); {
			case err == nil:
				emit(result)
			case !BlamesRecord(err):
				return err
			default:
				failed.Add(1)
				fail(Failed[In]{record, err.Error()})
			}
			return nil
		})
	})
}
