package kafka

import (
	"context"
	"regexp"
	"time"

	"github.com/weirstream/weir/stream"
)

// Input says what a [Source] reads.
type Input struct {
	Cluster Cluster
	// Topics must exist. An upgrade may add one, which is read from its beginning, or drop one.
	Topics []string
	// Pattern is a regular expression. The source also reads each topic whose whole name it matches, except Kafka's own and
	// "weir-markers". A topic that appears later is read from its beginning. If one is deleted, the job fails until it is told to skip that.
	Pattern string
	// Start is where a source with no saved offsets starts, by default [Earliest].
	// Partitions that it finds later are read from their beginning.
	Start Bound
	// End, if set, makes the source end: at [Latest], or [At] a time in the past.
	End Bound
	// Group, if set, is a consumer group that gets the offsets of each complete
	// checkpoint, for lag monitors. It must have no members. A failure to commit is only logged.
	Group string
	// Discover is how often a source with no end looks for new topics and partitions, by default every 10 s.
	// With event time it also looks before it moves its watermark.
	Discover time.Duration
}

// Bound is a place in every partition. It is turned into offsets once, when the source first starts.
type Bound struct {
	kind  boundKind
	time  time.Time
	group string
}

type boundKind int

const (
	unset boundKind = iota
	earliest
	latest
	atTime
	committed
)

// Earliest is before the oldest record.
func Earliest() Bound { return Bound{kind: earliest} }

// Latest is after the newest record.
func Latest() Bound { return Bound{kind: latest} }

// At is before a partition's first record whose timestamp is t or later, or [Latest] if it has none.
func At(t time.Time) Bound { return Bound{kind: atTime, time: t} }

// Committed is at a consumer group's offsets, or [Earliest] in a partition for which it has none.
func Committed(group string) Bound { return Bound{kind: committed, group: group} }

// Position is how far a partition has been read.
type Position struct {
	// Offset is that of the next record.
	Offset int64
	// End is the offset to stop before, or -1.
	End int64
	// TopicID and Epoch, the last record's leader epoch or -1, tell whether Offset still means the same.
	TopicID [16]byte
	Epoch   int32
	// Last tells the same where a broker has no topic ids, or has lost records and kept its epoch.
	Last lastRecord
}

func (p Position) ended() bool { return p.End != noOffset && p.Offset >= p.End }

// Source reads the committed records of topics. Each partition is a split.
//
// A broker may not have heard of a new topic, partition or leader, so such news is confirmed with up to five. A topic
// counts as missing when they all deny it for 2 s. The source waits for ever for one of Input.Topics that it has seen.
//
// Under [stream.IdleAfter], a partition is idle only at its end: not while a transaction is open in it, nor once its broker
// has failed to answer, which takes up to 15 s to notice.
//
// When a partition is not at its end and gets no records for a second, the source fetches from it directly. An error, such as one
// from tiered storage, is then shown and retried. Offsets that compaction has left with no record are passed: at once if an empty
// batch covers them, and otherwise after three empty answers from a leader whose tiered storage does not hold them.
//
// A topic that was made anew is known by its id, and a truncation by the leader's epoch. But before Kafka 2.8 topics have no id, and
// before 4.0 a broker may come back from a crash with its old epoch. So the source also checks that the last record it read is still
// there: at each start, after each reconnection, and every second if the topic has no id. Where no epoch tells how far a log was
// truncated, a skip goes on from the first record whose timestamp is later than that record's. In a topic with no id, it goes on from the beginning.
func Source[T any](in Input, format Format[T]) stream.Source[T, Position] {
	return func(s *stream.Subtask) stream.Reader[T, Position] {
		format := format.For(s, Use{Topics: in.Topics})
		m := in.check()
		m.unless(format.Decode != nil, "the format has no Decode")
		pattern, err := wholeName(in.Pattern)
		m.unless(err == nil, "Input.Pattern: %w", err)
		m.report(s)

		r := &reader[T]{in: in, pattern: pattern, format: format, s: s, login: stream.NewLogin(s)}
		s.OnOpen(r.open)
		s.OnClose(r.close)
		return r
	}
}

func (in Input) check() mistakes {
	m := in.Cluster.check()
	m.unless(len(in.Topics) > 0 || in.Pattern != "", "Input.Topics is empty, and there is no Input.Pattern")
	for _, topic := range in.Topics {
		m.checkTopic("one of Input.Topics", topic)
	}
	m.unless(in.Start.kind != committed || in.Start.group != "", "Input.Start names no group")
	m.unless(in.Start.kind != atTime || in.Start.time.UnixMilli() >= 0, "Input.Start is %v, which is before 1970", in.Start.time)
	m.unless(in.End.kind != earliest && in.End.kind != committed, "Input.End must be Latest or At a time")
	m.unless(in.End.kind != atTime || in.End.time.UnixMilli() >= 0, "Input.End is %v, which is before 1970", in.End.time)
	m.unless(in.End.kind != atTime || !in.End.time.After(time.Now()), "Input.End is %v, which is in the future", in.End.time)
	m.unless(in.End.kind != atTime || !in.End.time.Before(in.Start.time), "Input.End is before Input.Start")
	m.unless(in.Discover >= 0, "Input.Discover is negative")
	return m
}

// reader is one subtask of a source.
type reader[T any] struct {
	in     Input
	format Format[T]
	s      *stream.Subtask
	login  *stream.Login
	// pattern is nil unless the input has one.
	pattern *regexp.Regexp

	client  *client
	fetcher *fetcher
	// group is nil unless the input names one.
	group  *groupCommitter
	listed bool
}

func (r *reader[T]) open(context.Context) (err error) {
	cluster := r.in.Cluster
	if r.format.keepsNoBytes() {
		cluster = cluster.withPools()
	}
	r.client, err = cluster.connect(r.s, r.login)
	if err != nil {
		return err
	}
	r.fetcher = newFetcher(r.client, r.s)
	r.s.Go(r.fetcher.run)
	r.s.Go(r.fetcher.watchEnds)
	if r.in.Group != "" {
		r.group = newGroupCommitter(r.client, r.in.Group, r.s.Logger())
		r.s.Go(r.group.run)
	}
	return nil
}

func (r *reader[T]) close() error {
	if r.group != nil {
		r.group.finish()
	}
	if r.client != nil {
		r.client.Close()
	}
	return nil
}

func idOf(split stream.Split[Position]) partitionID {
	return partitionID{split.Name, int32(split.Index)}
}

// Locate implements [stream.Locator].
func (r *reader[T]) Locate(split stream.Split[Position]) string {
	return idOf(split).at(split.Position.Offset - 1)
}

// Checkpointed implements [stream.CheckpointListener].
func (r *reader[T]) Checkpointed(splits []stream.Split[Position]) {
	if r.group != nil && len(splits) > 0 {
		r.group.offer(splits)
	}
}
