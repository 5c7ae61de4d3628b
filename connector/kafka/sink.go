package kafka

import (
	"cmp"
	"context"
	"fmt"
	"slices"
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
	// Topic must exist. It gets every record for which [Format.WithTopic] chooses no other.
	Topic string
	// Markers names the compacted topic in which [Sink] notes what it has written,
	// by default "weir-markers". It is made if it is missing, and any number of
	// jobs may share it. Transactional ids start with this name too.
	//
	// The sink makes it with one partition, the output's min.insync.replicas, and three replicas or the output's if that has
	// more. It leaves out the settings that the cluster refuses. It refuses a topic that is not compacted, or has fewer replicas
	// than the output. It raises a lower min.insync.replicas and turns off unclean elections to match the output, or refuses
	// the topic if it may not. An output whose settings it cannot see counts as having 2 of 3 replicas in sync.
	Markers string
}

func (out Output) use() Use { return Use{Writes: true, Topics: []string{out.Topic}} }

// Sink writes each record exactly once, as readers at read_committed see it.
// Records appear when their checkpoint is complete.
//
// A subtask partitions and compresses its output into Kafka's record batches, which wait in checkpoint storage.
// Once the checkpoint is complete, it writes that output while it computes the next, in batches of about 8 MiB:
//
//  1. It takes over the transactional id MARKERS.TOPIC.RUN.SINK.SUBTASK, in which TOPIC is * under [Format.WithTopic].
//     That settles any earlier transaction, and fences any earlier producer.
//  2. It writes a probe to the markers topic, and reads the id's last marker before that.
//  3. For each batch after that marker, it writes the records and a new marker in one transaction.
//
// After any error it starts again from step 1. A transaction has 40 s, or kgo.TransactionTimeout.
// Each time that is too short, as under a quota, it is doubled, up to 15 minutes.
//
// A job that starts from a checkpoint also gets the batches that wait in it. It writes those that its own topic lacks, as does
// a failed job that is upgraded to another topic. Batches that were made under [Format.WithTopic] keep their topics.
//
// The sink does not use franz-go's producer. Of [Cluster.Options] it takes the partitioner, the compression, the batch size
// and the timeouts, and it calls no hook for records or batches. It waits for a partition that has no leader, even for records with no key.
func Sink[T any](out Output, format Format[T]) stream.Sink[T] {
	return func(s *stream.Subtask) func(T) error {
		format := format.For(s, out.use())
		w := &exactSink{transactor: transactor{destination: newDestination(s, out, format.Encode != nil)}, routes: format.topic != nil}
		w.Cluster.Options = append(slices.Clone(out.Cluster.Options), sessionVersions(out.Cluster.Options))
		s.OnOpen(w.open)
		s.OnClose(w.close)
		// This hook must come before the stage's own, which hands the checkpoint what it has.
		s.OnCheckpoint(w.flush)
		w.stage = stream.Staged(func(*stream.Subtask) stream.BatchWriter[staged] { return w.write })(s)
		return encoding(w.destination, format, func(to *target, r *record) error { return w.packers.add(to, r, s.Now()) })
	}
}

// exactSink is one subtask of [Sink]. Its own goroutine packs records and stages the packs, which its transactor writes later.
type exactSink struct {
	transactor
	// routes says that records choose their topics.
	routes  bool
	packers *packers
	stage   func(staged) error
}

func (w *exactSink) open(ctx context.Context) error {
	if err := w.transactor.open(ctx); err != nil {
		return err
	}
	w.packers = newPackers(w.client, func(p *pack) error {
		s := staged{Pack: *p, For: w.ids}
		if !w.routes {
			s.Pack.Topic = ""
		}
		return w.stage(s)
	})
	return nil
}

func (w *exactSink) flush(stream.Checkpoint) error { return w.packers.flush() }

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
)

// encoding returns a sink's handler. It rejects what the topic is known to refuse, while a stream can still take it.
func encoding[T any](d *destination, format Format[T], write func(*target, *record) error) func(T) error {
	var encoded kgo.Record
	var r record
	var encodeInto encoder[T]
	d.s.OnOpen(func(context.Context) error {
		encodeInto = format.newEncoder()
		return nil
	})
	empty := func(to *target) *kgo.Record {
		encoded.Topic, encoded.Key, encoded.Value, encoded.Headers, encoded.Timestamp = to.name, nil, nil, nil, time.Time{}
		return &encoded
	}
	encodeAgain := func(value T, to *target) (refusal, err error) {
		return tryAgain(d.s.Context(), d.s, "encode a record for topic "+to.name, func() error { return encodeInto(value, empty(to)) })
	}
	return func(value T) error {
		var refusal, err error
		to := d.own
		if format.topic != nil {
			to, refusal, err = d.chosen(format.topic(value))
		}
		if to != nil {
			refusal = encodeInto(value, empty(to))
			if refusal != nil && !stream.BlamesRecord(refusal) {
				refusal, err = encodeAgain(value, to)
			}
		}
		if err != nil {
			return err
		}
		if refusal != nil {
			// The value has no bytes to know it by.
			text := describe.Value(value)
			position := fmt.Sprintf("topic %s value %016x", cmp.Or(to, d.own).name, xxh3.HashString(text))
			return d.s.Reject(newReject(d.s, position, refusal.Error(), []byte(text)))
		}
		r.Key, r.Value, r.Headers, r.Time = encoded.Key, encoded.Value, encoded.Headers, noTime
		if !encoded.Timestamp.IsZero() {
			r.Time = encoded.Timestamp.UnixMilli()
		}
		if r.size()+recordOverhead > to.maxBytes {
			return d.reject(to.name, &r, fmt.Sprintf("its %d bytes do not fit in the topic's max.message.bytes, of at most %d", r.size(), to.maxBytes))
		}
		if to.compacted && r.Key == nil {
			return d.reject(to.name, &r, "it has no key, and the topic is compacted: use Format.WithKey")
		}
		return write(to, &r)
	}
}

// reject gives up a record that has no place yet, so that its contents must name it.
func (d *destination) reject(topic string, r *record, reason string) error {
	position := fmt.Sprintf("topic %s record %016x", topic, xxh3.HashSeed(r.Value, xxh3.Hash(r.Key)))
	return d.s.Reject(newReject(d.s, position, r.describe()+": "+reason, r.Value))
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
