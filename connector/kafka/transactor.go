package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weirstream/weir/stream"
)

// transactor is one subtask of an exactly-once sink. It writes each staged batch
// and its marker in one transaction, unless the marker shows that it was written.
//
// What it knows of the marker is true for as long as its session is not fenced,
// and a fenced session cannot commit. After any error it starts a new one.
type transactor struct {
	*destination
	// session is nil until it is needed.
	session *session
}

func (w *transactor) open(ctx context.Context) error {
	return w.inspect(ctx, func(c *client, topic topicInfo) error {
		return c.ensureMarkers(ctx, w.Markers, topic.replicas)
	})
}

func (w *transactor) close() error {
	if w.session != nil {
		w.session.close()
		w.session = nil
	}
	return nil
}

// write implements [stream.BatchWriter].
func (w *transactor) write(ctx context.Context, marker stream.Marker, records []record) error {
	b := batch{records, make([]int, len(records))}
	for i := range b.chosen {
		b.chosen[i] = i
	}
	for {
		err := w.within(ctx, marker, func(s *session) error {
			if !marker.After(s.written) {
				return nil
			}
			return s.commit(ctx, b, marker)
		})
		refusal, ok := errors.AsType[*refusalError](err)
		if !ok {
			return err
		}
		culprit, err := w.blame(ctx, marker, batch{records, refusal.suspects})
		if err != nil {
			return err
		}
		i := culprit.suspects[0]
		err = w.s.SkipOrFail(stream.Reject{
			Position: marker.Position(i),
			Reason:   fmt.Sprintf("topic %s refused %s, whose value starts %.100q: %v", w.Topic, records[i].describe(), records[i].Value, culprit.cause),
		})
		if err != nil {
			return err
		}
		b.chosen = slices.DeleteFunc(b.chosen, func(other int) bool { return other == i })
	}
}

// within runs f in a session for the marker's sequence, and ends the session if that fails.
func (w *transactor) within(ctx context.Context, marker stream.Marker, f func(*session) error) (err error) {
	// After a rescale, a subtask finishes what others staged.
	id := transactionalID(w.Output, marker)
	if w.session != nil && w.session.id != id {
		w.close()
	}
	if w.session == nil {
		if w.session, err = newSession(w.destination, id); err != nil {
			return err
		}
		err = w.session.fence(ctx)
	}
	if err == nil {
		err = f(w.session)
	}
	if err == nil {
		return nil
	}
	defer w.close()
	return w.session.explain(fmt.Errorf("write to topic %s as transactional id %s: %w", w.Topic, id, err))
}

// blame finds one record that Kafka refuses on its own. A broker refuses whole
// batches, so it tries half of the suspects at a time, in transactions that it aborts.
func (w *transactor) blame(ctx context.Context, marker stream.Marker, suspects batch) (*refusalError, error) {
	for len(suspects.chosen) > 0 {
		half := batch{suspects.records, suspects.chosen[:(len(suspects.chosen)+1)/2]}
		err := w.within(ctx, marker, func(s *session) error { return s.rehearse(ctx, half) })
		refusal, ok := errors.AsType[*refusalError](err)
		switch {
		case ok && len(half.chosen) == 1:
			return refusal, nil
		case ok:
			suspects.chosen = refusal.suspects
		case err != nil:
			return nil, err
		default:
			suspects.chosen = suspects.chosen[len(half.chosen):]
		}
	}
	return nil, fmt.Errorf("topic %s refused a batch, but no record of it alone: if its max.message.bytes is low, "+
		"let the job describe the topic's configs, or lower kgo.ProducerBatchMaxBytes", w.Topic)
}

// batch is some of a staged batch's records.
type batch struct {
	records []record
	// chosen are indexes into records, in order.
	chosen []int
}

// refusalError says that Kafka will not take at least one of a batch's records.
type refusalError struct {
	suspects []int
	cause    error
}

func (e *refusalError) Error() string { return e.cause.Error() }
