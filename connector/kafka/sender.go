package kafka

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirstream/weir/stream"
)

const (
	// A sender waits for Kafka when it holds this much.
	maxUnflushedRecords = 32 << 10
	maxUnflushedBytes   = 16 << 20

	// flushWarning is how long a flush may take before the job's status shows it.
	flushWarning = 5 * time.Second
)

// sender is one subtask of an at-least-once sink. It keeps what it has sent
// until a flush, so that it can tell a refused record from those that failed with it.
type sender struct {
	*destination
	producer *producer

	// sent never grows past its capacity, since the client points into it.
	sent  []kgo.Record
	arena []byte
	bytes int
}

func (w *sender) open(ctx context.Context) error {
	if err := w.inspect(ctx); err != nil {
		return err
	}
	w.sent, w.producer = make([]kgo.Record, 0, maxUnflushedRecords), newProducer(w.client)
	return nil
}

// batchLimit is the size of the batches that franz-go may make. It first matters when a record is sent.
func (w *sender) batchLimit(string) int32 {
	if w.settings == nil {
		return defaultBatchBytes
	}
	return int32(max(w.maxBytes, minBatchBytes))
}

func (w *sender) send(r record) error {
	r.Key, r.Value, r.Headers = w.keep(r.Key), w.keep(r.Value), slices.Clone(r.Headers)
	for i := range r.Headers {
		r.Headers[i].Value = w.keep(r.Headers[i].Value)
	}
	w.sent = w.sent[:len(w.sent)+1]
	w.producer.produce(w.s.Context(), r.fill(&w.sent[len(w.sent)-1], w.Topic, w.s.Now()))
	w.bytes += r.size()
	if len(w.sent) < cap(w.sent) && w.bytes < maxUnflushedBytes {
		return nil
	}
	return w.flush()
}

// keep copies bytes that are only lent.
func (w *sender) keep(lent []byte) []byte {
	if len(lent) == 0 {
		return slices.Clone(lent)
	}
	if len(lent) > cap(w.arena)-len(w.arena) {
		w.arena = make([]byte, 0, max(len(lent), 64<<10))
	}
	w.arena = append(w.arena, lent...)
	return w.arena[len(w.arena)-len(lent):]
}

// flush returns once Kafka has every record that is not a reject.
func (w *sender) flush() error {
	failed, err := w.await()
	if err != nil {
		return err
	}
	// What followed a failure in its partition goes again too, so that the last record of each key stays last.
	disturbed := map[int32]bool{}
	for i := 0; i < len(w.sent) && len(failed) > 0; i++ {
		if r := &w.sent[i]; failed[r] != nil || disturbed[r.Partition] {
			disturbed[r.Partition] = true
			if err := w.sendAlone(r); err != nil {
				return err
			}
		}
	}
	clear(w.sent)
	w.sent, w.bytes = w.sent[:0], 0
	return nil
}

func (w *sender) sendAlone(r *kgo.Record) error {
	w.producer.produce(w.s.Context(), r)
	failed, err := w.await()
	if len(failed) > 0 {
		return w.reject(record{Key: r.Key, Value: r.Value}, "Kafka refused it: "+failed[r].Error())
	}
	return err
}

// await waits for all that was sent, through an outage too. It returns the failures if a refusal caused them.
func (w *sender) await() (failed failures, err error) {
	err = w.s.Retry(w.s.Context(), "write to topic "+w.Topic, func(ctx context.Context) (err error) {
		ctx, cancel := context.WithTimeout(ctx, flushWarning)
		defer cancel()
		failed, err = w.producer.flush(ctx)
		if err != nil {
			return stream.Retryable(fmt.Errorf("%d records are waiting for Kafka", w.producer.BufferedProduceRecords()))
		}
		return nil
	})
	if cause := failed.cause(); cause != nil && !refused(cause) {
		return nil, w.producer.explain(fmt.Errorf("write to topic %s: %w", w.Topic, cause))
	}
	return failed, err
}
