package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/zeebo/xxh3"

	"github.com/weirstream/weir/stream"
)

// Output says where a sink writes.
type Output struct {
	Cluster Cluster
	Topic   string
	// Markers names the compacted topic in which [Sink] notes what it has written,
	// by default "weir-markers". It is made if it is missing, and any number of
	// jobs may share it. Transactional ids start with this name too.
	Markers string
}

// Sink writes each record exactly once, as readers at read_committed see it.
// Records appear when their checkpoint is complete.
func Sink[T any](out Output, format Format[T]) stream.Sink[T] {
	return func(s *stream.Subtask) func(T) error {
		w := &transactor{destination: newDestination(s, out, format.Encode != nil)}
		s.OnOpen(w.open)
		s.OnClose(w.close)
		stage := stream.Staged(func(*stream.Subtask) stream.BatchWriter[record] { return w.write })
		return encoding(w.destination, format, stage(s))
	}
}

// AtLeastOnceSink writes each record at once, and completes a checkpoint only when
// Kafka has all that came before it. After a crash it writes some records again.
func AtLeastOnceSink[T any](out Output, format Format[T]) stream.Sink[T] {
	return func(s *stream.Subtask) func(T) error {
		w := &sender{destination: newDestination(s, out, format.Encode != nil)}
		s.OnOpen(w.open)
		s.OnCheckpoint(func(stream.Checkpoint) error { return w.flush() })
		s.OnClose(w.close)
		return encoding(w.destination, format, w.send)
	}
}

// record is a value that has been encoded. Checkpoints hold it in this form.
type record struct {
	Key, Value []byte
	Headers    []Header
	// Time is in milliseconds, or noTime.
	Time int64
}

const noTime = -1

func (r *record) size() int {
	size := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Key) + len(h.Value) + headerOverhead
	}
	return size
}

const (
	// The most that the protocol adds to a record in a batch of its own, and to each header.
	recordOverhead = 96
	headerOverhead = 8
	// franz-go takes batches of this size.
	minBatchBytes, maxBatchBytes = 512, 64 << 20
)

// destination is a sink's topic, and what it will accept.
type destination struct {
	Output
	s *stream.Subtask

	options []kgo.Opt
	// maxBytes is zero if the topic's settings are not ours to see.
	maxBytes  int
	compacted bool
	// deniedSince is when a broker first said that the topic does not exist.
	deniedSince time.Time
}

func newDestination(s *stream.Subtask, out Output, encodes bool) *destination {
	out.Markers = cmp.Or(out.Markers, "weir-markers")
	m := out.Cluster.check()
	m.checkTopic("Output.Topic", out.Topic)
	m.checkTopic("Output.Markers", out.Markers)
	m.unless(out.Topic != out.Markers, "Output.Topic and Output.Markers are the same topic")
	m.unless(encodes, "the format has no Encode")
	m.report(s)
	return &destination{Output: out, s: s}
}

// inspect makes sure that the topic exists and reads its settings. Then it calls prepare, if there is one.
func (d *destination) inspect(ctx context.Context, prepare func(*client, topicInfo) error) (err error) {
	if d.options, err = d.Cluster.options(d.s); err != nil {
		return err
	}
	c, err := newClient(d.options)
	if err != nil {
		return err
	}
	defer c.Close()
	info, err := c.describe(ctx, d.Topic)
	if errors.Is(err, errNoTopic) {
		return d.missing(err)
	} else if err != nil {
		return c.explain(err)
	}
	settings, err := c.settings(ctx, d.Topic)
	if err != nil && !errors.Is(err, kerr.TopicAuthorizationFailed) {
		return c.explain(err)
	}
	d.compacted = strings.Contains(settings["cleanup.policy"], "compact")
	if limit, err := strconv.Atoi(settings["max.message.bytes"]); err == nil {
		// The limit is on a whole batch. It goes first, so that the user's options may lower it.
		d.maxBytes = min(limit, maxBatchBytes)
		d.options = slices.Insert(d.options, 0, kgo.Opt(kgo.ProducerBatchMaxBytes(int32(max(d.maxBytes, minBatchBytes)))))
	}
	if prepare == nil {
		return nil
	}
	return c.explain(prepare(c, info))
}

// denialPatience is how long a broker that has just started may take to hear of a topic.
const denialPatience = 30 * time.Second

// missing decides whether to wait for a topic that a broker denies. An earlier attempt may have
// seen it, but an upgrade may also have misspelled it, so the wait has an end.
func (d *destination) missing(err error) error {
	if d.deniedSince.IsZero() {
		d.deniedSince = time.Now()
	}
	if d.s.Attempt() > 1 && time.Since(d.deniedSince) < denialPatience {
		return stream.Retryable(errDenied(d.Topic))
	}
	return stream.Fatal(err)
}

// encoding returns a sink's handler. It rejects what the topic is known to refuse, while a stream can still take it.
func encoding[T any](d *destination, format Format[T], write func(record) error) func(T) error {
	var encoded kgo.Record
	encode := func(value T) error {
		encoded.Key, encoded.Value, encoded.Headers, encoded.Timestamp = nil, nil, nil, time.Time{}
		return format.Encode(value, &encoded)
	}
	encodeAgain := func(value T) (refusal, err error) {
		return tryAgain(d.s.Context(), d.s, "encode a record for topic "+d.Topic, func() error { return encode(value) })
	}
	return func(value T) error {
		err := encode(value)
		if err != nil && !stream.BlamesRecord(err) {
			var failure error
			err, failure = encodeAgain(value)
			if failure != nil {
				return failure
			}
		}
		if err != nil {
			// The value has no bytes to know it by, and its printed form may hold addresses.
			position := fmt.Sprintf("topic %s error %016x", d.Topic, xxh3.HashString(err.Error()))
			return d.s.Reject(stream.Reject{Position: position, Reason: err.Error(), Data: fmt.Appendf(nil, "%+v", value)})
		}
		r := record{Key: encoded.Key, Value: encoded.Value, Headers: encoded.Headers, Time: noTime}
		if !encoded.Timestamp.IsZero() {
			r.Time = encoded.Timestamp.UnixMilli()
		}
		if d.maxBytes > 0 && r.size()+recordOverhead > d.maxBytes {
			return d.reject(r, fmt.Sprintf("its %d bytes do not fit in the topic's max.message.bytes of %d", r.size(), d.maxBytes))
		}
		if d.compacted && r.Key == nil {
			return d.reject(r, "it has no key, and the topic is compacted: use Format.WithKey")
		}
		return write(r)
	}
}

// reject gives up a record that has no place yet, so that its contents must name it.
func (d *destination) reject(r record, reason string) error {
	position := fmt.Sprintf("topic %s record %016x", d.Topic, xxh3.HashSeed(r.Value, xxh3.Hash(r.Key)))
	return d.s.Reject(stream.Reject{Position: position, Reason: r.describe() + ": " + reason, Data: r.Value})
}

func (r *record) describe() string {
	if r.Key == nil {
		return "the record"
	}
	return fmt.Sprintf("the record with key %.100q", r.Key)
}

// fill makes a record to produce, which shares r's slices.
func (d *destination) fill(produced *kgo.Record, r *record, now time.Time) *kgo.Record {
	*produced = kgo.Record{Topic: d.Topic, Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: now}
	if r.Time != noTime {
		produced.Timestamp = time.UnixMilli(r.Time)
	}
	return produced
}

// refused reports whether an error is about some record in a batch, which no retry will get in.
func refused(err error) bool {
	return isAny(err, []error{kerr.InvalidRecord, kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidTimestamp})
}
