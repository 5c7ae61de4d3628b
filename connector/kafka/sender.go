package kafka

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirstream/weir/stream"
)

const (
	// roundPatience is how long a sender waits for its older round, before it has the client flush everything.
	roundPatience = 200 * time.Millisecond
	// flushWarning is how long a flush may take before the job's status shows it.
	flushWarning = 5 * time.Second
)

// sender is one subtask of an at-least-once sink. It keeps what it has sent until Kafka has answered, so that it can
// tell a refused record from those that failed with it. It fills the newer round while Kafka takes the older.
type sender struct {
	*destination
	older, newer *round
}

func (w *sender) open(ctx context.Context) error {
	if err := w.connect(ctx); err != nil {
		return err
	}
	w.older, w.newer = newRound(), newRound()
	return nil
}

func (w *sender) send(to *target, r *record) error {
	produced := w.newer.add(r)
	w.newer.produce(w.s.Context(), w.client, r.fill(produced, to.name, w.s.Now()))
	if !w.newer.full() {
		return nil
	}
	ctx, cancel := context.WithTimeout(w.s.Context(), roundPatience)
	defer cancel()
	if w.older.await(ctx) != nil || len(w.older.failures) > 0 {
		return w.flush()
	}
	w.older.reset()
	w.older, w.newer = w.newer, w.older
	return nil
}

// flush returns once Kafka has every record that is not a reject.
func (w *sender) flush() error {
	failed, err := w.await()
	if err != nil {
		return err
	}
	// What followed a failure in its partition goes again too, so that the last record of each key stays last.
	disturbed := map[partitionID]bool{}
	for _, o := range []*round{w.older, w.newer} {
		for i := 0; i < len(o.sent) && len(failed) > 0; i++ {
			if r := &o.sent[i]; failed[r] != nil || disturbed[partitionID{r.Topic, r.Partition}] {
				disturbed[partitionID{r.Topic, r.Partition}] = true
				if err := w.sendAlone(r); err != nil {
					return err
				}
			}
		}
		o.reset()
	}
	return nil
}

func (w *sender) sendAlone(r *kgo.Record) error {
	w.newer.produce(w.s.Context(), w.client, r)
	failed, err := w.await()
	if len(failed) > 0 {
		return w.reject(r.Topic, &record{Key: r.Key, Value: r.Value}, "Kafka refused it: "+failed[r].Error())
	}
	return err
}

// await waits for all that was sent, through an outage too. It returns the failures if a refusal caused them.
func (w *sender) await() (failures, error) {
	err := w.s.Retry(w.s.Context(), "write to topic "+w.Topic, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, flushWarning)
		defer cancel()
		if w.client.Flush(ctx) != nil || w.older.await(ctx) != nil || w.newer.await(ctx) != nil {
			return stream.Retryable(fmt.Errorf("%d records are waiting for Kafka", w.client.BufferedProduceRecords()))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	failed := failures{}
	for _, o := range []*round{w.older, w.newer} {
		maps.Copy(failed, o.failures)
		clear(o.failures)
	}
	if cause := failed.cause(); cause != nil && !refused(cause) {
		return nil, w.client.explain(fmt.Errorf("write to topic %s: %w", w.Topic, cause))
	}
	return failed, nil
}
