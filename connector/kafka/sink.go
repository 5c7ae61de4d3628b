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

	"github.com/weirstream/weir/internal/describe"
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

func (out Output) use() Use { return Use{Writes: true, Topics: []string{out.Topic}} }

// Sink writes each record exactly once, as readers at read_committed see it.
// Records appear when their checkpoint is complete.
func Sink[T any](out Output, format Format[T]) stream.Sink[T] {
	return func(s *stream.Subtask) func(T) error {
		format := format.For(s, out.use())
		w := &exactSink{transactor: transactor{destination: newDestination(s, out, format.Encode != nil)}}
		w.Cluster.Options = append(slices.Clone(out.Cluster.Options), sessionVersions(out.Cluster.Options))
		s.OnOpen(w.open)
		s.OnClose(w.close)
		// This hook must come before the stage's own, which hands the checkpoint what it has.
		s.OnCheckpoint(w.flush)
		w.stage = stream.Staged(func(*stream.Subtask) stream.BatchWriter[staged] { return w.write })(s)
		return encoding(w.destination, format, func(r *record) error { return w.packer.add(r, s.Now()) })
	}
}

// exactSink is one subtask of [Sink]. Its own goroutine packs records and stages the packs, which its transactor writes later.
type exactSink struct {
	transactor
	packer *packer
	stage  func(staged) error
}

func (w *exactSink) open(ctx context.Context) error {
	if err := w.inspect(ctx); err != nil {
		return err
	}
	if err := w.prepare(ctx); err != nil {
		return err
	}
	w.startPacking()
	return nil
}

func (w *exactSink) startPacking() {
	w.packer = newPacker(w.client, w.Topic, *w.layout.Load(), func(p *pack) error { return w.stage(staged{Pack: *p, For: w.ids}) })
}

// flush stages all that is packed. Only then can the packs take a new layout, and keep each key's order.
func (w *exactSink) flush(stream.Checkpoint) error {
	err := w.packer.flush()
	if w.packer.layout != *w.layout.Load() {
		w.startPacking()
	}
	return err
}

// AtLeastOnceSink writes each record at once, and completes a checkpoint only when
// Kafka has all that came before it. After a crash it writes some records again.
func AtLeastOnceSink[T any](out Output, format Format[T]) stream.Sink[T] {
	return func(s *stream.Subtask) func(T) error {
		format := format.For(s, out.use())
		w := &sender{destination: newDestination(s, out, format.Encode != nil)}
		// The limit goes first, so that the user's options may lower it.
		w.Cluster.Options = append([]kgo.Opt{kgo.ProducerBatchMaxBytesFn(w.batchLimit)}, out.Cluster.Options...)
		s.OnOpen(w.open)
		s.OnCheckpoint(func(stream.Checkpoint) error { return w.flush() })
		s.OnClose(w.close)
		return encoding(w.destination, format, w.send)
	}
}

// record is a value that has been encoded.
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
	// defaultBatchBytes is the lowest limit that a topic has had by default.
	defaultBatchBytes = 1_000_012
	// maxTopics is how many topics one subtask keeps what it needs for.
	maxTopics = 1024
)

// destination is a sink's topic, and what it will accept.
type destination struct {
	Output
	s *stream.Subtask

	login *stream.Login

	// client is nil until the subtask opens.
	client *client
	info   topicInfo
	// settings is nil if they are not ours to see.
	settings map[string]string
	// maxBytes is the topic's limit on a batch of records, or maxBatchBytes if that is lower or the limit is not known.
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
	return &destination{Output: out, s: s, login: stream.NewLogin(s), maxBytes: maxBatchBytes}
}

// inspect connects, makes sure that the topic exists, and reads its settings.
func (d *destination) inspect(ctx context.Context) (err error) {
	if d.client == nil {
		d.client, err = d.Cluster.connect(d.s, d.login)
		if err != nil {
			return err
		}
	}
	d.info, err = d.client.describe(ctx, d.Topic)
	if errors.Is(err, errNoTopic) {
		return d.missing(err)
	} else if err != nil {
		return d.client.explain(err)
	}
	d.settings, err = d.client.settings(ctx, d.Topic)
	if err != nil && !errors.Is(err, kerr.TopicAuthorizationFailed) {
		return d.client.explain(err)
	}
	d.compacted = strings.Contains(d.settings["cleanup.policy"], "compact")
	if limit, err := strconv.Atoi(d.settings["max.message.bytes"]); err == nil {
		d.maxBytes = min(limit, maxBatchBytes)
	}
	return nil
}

func (d *destination) close() error {
	if d.client != nil {
		d.client.Close()
	}
	return nil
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
func encoding[T any](d *destination, format Format[T], write func(*record) error) func(T) error {
	var encoded kgo.Record
	var r record
	var encodeInto encoder[T]
	d.s.OnOpen(func(context.Context) error {
		encodeInto = format.newEncoder()
		return nil
	})
	empty := func() *kgo.Record {
		encoded.Topic, encoded.Key, encoded.Value, encoded.Headers, encoded.Timestamp = d.Topic, nil, nil, nil, time.Time{}
		return &encoded
	}
	encodeAgain := func(value T) (refusal, err error) {
		return tryAgain(d.s.Context(), d.s, "encode a record for topic "+d.Topic, func() error { return encodeInto(value, empty()) })
	}
	return func(value T) error {
		err := encodeInto(value, empty())
		if err != nil && !stream.BlamesRecord(err) {
			var failure error
			err, failure = encodeAgain(value)
			if failure != nil {
				return failure
			}
		}
		if err != nil {
			// The value has no bytes to know it by.
			text := describe.Value(value)
			position := fmt.Sprintf("topic %s value %016x", d.Topic, xxh3.HashString(text))
			return d.s.Reject(stream.Reject{Position: position, Reason: err.Error(), Data: []byte(text)})
		}
		r.Key, r.Value, r.Headers, r.Time = encoded.Key, encoded.Value, encoded.Headers, noTime
		if !encoded.Timestamp.IsZero() {
			r.Time = encoded.Timestamp.UnixMilli()
		}
		if r.size()+recordOverhead > d.maxBytes {
			return d.reject(&r, fmt.Sprintf("its %d bytes do not fit in the topic's max.message.bytes, of at most %d", r.size(), d.maxBytes))
		}
		if d.compacted && r.Key == nil {
			return d.reject(&r, "it has no key, and the topic is compacted: use Format.WithKey")
		}
		return write(&r)
	}
}

// reject gives up a record that has no place yet, so that its contents must name it.
func (d *destination) reject(r *record, reason string) error {
	position := fmt.Sprintf("topic %s record %016x", d.Topic, xxh3.HashSeed(r.Value, xxh3.Hash(r.Key)))
	return d.s.Reject(stream.Reject{Position: position, Reason: r.describe() + ": " + reason, Data: slices.Clone(r.Value)})
}

func (r *record) describe() string {
	if r.Key == nil {
		return "the record"
	}
	return fmt.Sprintf("the record with key %.100q", r.Key)
}

// fill makes a record to produce, which shares r's slices. It leaves the other fields as they are.
func (r *record) fill(produced *kgo.Record, topic string, now time.Time) *kgo.Record {
	produced.Topic, produced.Key, produced.Value, produced.Headers, produced.Timestamp = topic, r.Key, r.Value, r.Headers, now
	if r.Time != noTime {
		produced.Timestamp = time.UnixMilli(r.Time)
	}
	return produced
}

var tooLarge = []error{kerr.MessageTooLarge, kerr.RecordListTooLarge}

// refused reports whether an error is about some record in a batch, which no retry will get in.
func refused(err error) bool {
	return isAny(err, tooLarge) || isAny(err, []error{kerr.InvalidRecord, kerr.InvalidTimestamp})
}
