package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/stream"
)

const (
	// maxRun is how many records are decoded before they are emitted.
	maxRun = 1024
	// verifyInterval is how often a topic with no id is checked for having been made anew, while records arrive.
	verifyInterval = time.Second
	// fetchesInDoubt is how many fetches are checked after a reconnection. Two may still have come through
	// the old connection: one that was being delivered, and one that franz-go had fetched ahead.
	fetchesInDoubt = 3
)

// partition is the reading of one split.
type partition[T any] struct {
	*reader[T]
	feed *feed
	out  *stream.Output[T, Position]
	at   Position

	decodeInto decoder[T]

	caughtUp bool
	// backlog is the first end that was heard of, until it has been reached.
	backlog int64
	// verified is when the last record that was read was last seen in the log.
	verified time.Time
	// reconnections is the count of the latest fetch, and doubted how many fetches are yet to be checked because it grew.
	reconnections int64
	doubted       int

	// values are yet to be emitted, and each has a mark.
	values []T
	marks  []mark
}

// mark is what a position takes from the record before it.
type mark struct {
	offset int64
	epoch  int32
	last   lastRecord
}

// Read implements [stream.Reader]. It returns no retryable error, since the
// client gets over outages by itself. After any other, the next attempt finds
// out in List whether the saved position is still good.
func (r *reader[T]) Read(ctx context.Context, split stream.Split[Position], out *stream.Output[T, Position]) error {
	if split.Position.ended() {
		return nil
	}
	p := &partition[T]{reader: r, feed: r.fetcher.add(idOf(split), split.Position), out: out, at: split.Position, backlog: noOffset}
	p.decodeInto = r.format.newDecoder()
	defer r.fetcher.remove(p.feed)
	for !p.at.ended() {
		next, err := r.fetcher.next(ctx, p.feed)
		if err != nil {
			return err
		}
		if err := p.check(ctx, next); err != nil {
			return err
		}
		if err := p.emit(ctx, next.Records); err != nil {
			return err
		}
		if r.format.keepsNoBytes() {
			for _, record := range next.Records {
				record.Recycle()
			}
		}
		if err := p.reportEnd(next); err != nil {
			return err
		}
	}
	return nil
}

// check returns an error unless a fetch goes on from the position.
func (p *partition[T]) check(ctx context.Context, next fetch) error {
	id, err := p.feed.id, next.Err
	if loss, ok := errors.AsType[*kgo.ErrDataLoss](err); ok {
		reason := fmt.Sprintf("the partition was truncated to offset %d, so records that were read are gone", loss.ResetTo)
		if err := p.s.SkipOrFail(stream.Reject{Position: fmt.Sprintf("%s from offset %d", id, p.at.Offset), Reason: reason}); err != nil {
			return err
		}
		p.moveTo(Position{Offset: loss.ResetTo, End: p.at.End, TopicID: p.at.TopicID, Epoch: -1})
		return p.out.Advance(p.at)
	}
	switch {
	case remade(p.at.TopicID, next.topicID):
		return errRemade(id.topic)
	case errors.Is(err, kerr.UnknownTopicID):
		// The topic may also be so new that its leader has not heard of it.
		p.client.doubt(id.topic)
		if info, err := p.client.describeKnown(ctx, id.topic); err == nil && remade(p.at.TopicID, info.id) {
			return errRemade(id.topic)
		}
		return retry.Sleep(ctx, retryPause)
	case errors.Is(err, kerr.OffsetOutOfRange):
		return p.errGone()
	case err != nil && !passing(err) && p.client.login.refusal(err) == nil:
		return fmt.Errorf("read %s: %w", id.at(p.at.Offset), err)
	case err != nil && len(next.Records) == 0:
		// franz-go asks again as soon as there is room. If the error lasts, the watcher of ends reports it.
		return retry.Sleep(ctx, retryPause)
	case len(next.Records) == 0:
		return nil
	}
	// Even with resets off, the client moves a starting offset into the log's bounds if its metadata lacks the partition.
	if first := next.Records[0].Offset; first < p.at.Offset || first > p.at.Offset && next.LogStartOffset > p.at.Offset {
		return p.errGone()
	}
	return p.verify(ctx, next)
}

// verify makes sure that a fetch's records are from the same log as those before, where ids and epochs may not tell.
func (p *partition[T]) verify(ctx context.Context, next fetch) error {
	if next.reconnections != p.reconnections {
		p.reconnections, p.doubted = next.reconnections, fetchesInDoubt
	}
	due := p.doubted > 0 || p.at.TopicID == [16]byte{} && time.Since(p.verified) >= verifyInterval
	p.doubted = max(p.doubted-1, 0)
	if !due || p.at.Last == (lastRecord{}) {
		return nil
	}
	return p.s.Retry(ctx, "reach Kafka", func(ctx context.Context) error {
		p.verified = time.Now()
		other, err := p.client.usurper(ctx, p.feed.id, p.at)
		if other != nil {
			return mistakef("%s holds another record than was read there, so the partition was truncated or %s", p.feed.id.at(other.Offset), madeAnew)
		}
		return p.client.explain(err)
	})
}

func (p *partition[T]) errGone() error {
	return fmt.Errorf("%s is no longer in the log: it was deleted before it was read", p.feed.id.at(p.at.Offset))
}

// passing reports whether the client goes on fetching after an error.
func passing(err error) bool {
	return kerr.IsRetriable(err) || isAny(err, passingAnswers) || kgo.IsRetryableBrokerErr(err) || is[net.Error](err) || errors.Is(err, io.EOF)
}

func (p *partition[T]) after(m mark) Position {
	return Position{Offset: m.offset + 1, End: p.at.End, TopicID: p.at.TopicID, Epoch: m.epoch, Last: m.last}
}

func (p *partition[T]) emit(ctx context.Context, records []*kgo.Record) error {
	last := mark{p.at.Offset - 1, p.at.Epoch, p.at.Last}
	for _, record := range records {
		if p.at.End != noOffset && record.Offset >= p.at.End {
			if last.offset < p.at.End-1 {
				last.offset, last.last = p.at.End-1, lastRecord{}
			}
			break
		}
		last = mark{record.Offset, record.LeaderEpoch, remember(record)}
		if record.Attrs.IsControl() {
			continue
		}
		if err := p.decode(ctx, record, last); err != nil {
			return err
		}
	}
	reached := p.after(last)
	if err := p.flush(); err != nil || p.at == reached {
		return err
	}
	p.moveTo(reached)
	return p.out.Advance(reached)
}

func (p *partition[T]) decode(ctx context.Context, record *kgo.Record, m mark) (err error) {
	refusal := p.appendValue(record)
	if refusal != nil && !stream.BlamesRecord(refusal) {
		refusal, err = p.decodeAgain(ctx, record)
		if err != nil {
			return err
		}
	}
	if refusal == nil {
		p.marks = append(p.marks, m)
		if len(p.values) < maxRun {
			return nil
		}
		return p.flush()
	}
	if errors.Is(refusal, ErrNoValue) {
		return nil
	}
	if err := p.flush(); err != nil {
		return err
	}
	p.moveTo(p.after(m))
	return p.out.Reject(newReject(p.s, p.feed.id.at(record.Offset), refusal.Error(), record.Value), p.at)
}

// appendValue decodes a record in its place among the values, or leaves them as they were.
func (p *partition[T]) appendValue(record *kgo.Record) error {
	count := len(p.values)
	p.values = slices.Grow(p.values, 1)[:count+1] // What lies past the values is zero.
	err := p.decodeInto(record, &p.values[count])
	if err != nil {
		p.values = slices.Delete(p.values, count, count+1)
	}
	return err
}

// decodeAgain waits until the format can say what a record is. Meanwhile the records before it go on, and the partition is not idle.
func (p *partition[T]) decodeAgain(ctx context.Context, record *kgo.Record) (refusal, err error) {
	p.caughtUp = false
	if err := errors.Join(p.flush(), p.out.Behind()); err != nil {
		return nil, err
	}
	return tryAgain(ctx, p.s, "decode "+p.feed.id.at(record.Offset), func() error { return p.appendValue(record) })
}

func (p *partition[T]) flush() error {
	if len(p.values) == 0 {
		return nil
	}
	if err := p.out.EmitAll(p.values, func(i int) Position { return p.after(p.marks[i]) }); err != nil {
		return err
	}
	p.moveTo(p.after(p.marks[len(p.marks)-1]))
	clear(p.values)
	p.values, p.marks, p.caughtUp = p.values[:0], p.marks[:0], false
	return nil
}

func (p *partition[T]) moveTo(at Position) {
	p.at = at
	p.feed.offset.Store(at.Offset)
}

// reportEnd says whether the partition is at its end. It is not while a transaction
// is open in it or its broker is silent, for then records may be waiting.
func (p *partition[T]) reportEnd(next fetch) error {
	// A gap does not move the position, unless it ends the split: franz-go goes on fetching from there.
	reached := max(p.at.Offset, next.gapEnd)
	if p.at.End != noOffset {
		if p.at.ended() || reached < p.at.End {
			return nil
		}
		p.at.Offset, p.at.Last = p.at.End, lastRecord{}
		return p.out.Advance(p.at)
	}
	end := next.HighWatermark
	if p.backlog == noOffset {
		p.backlog = end
	}
	// Transactions may overlap for ever, so having read the backlog must do for a source to count as loaded.
	if p.backlog > 0 && reached >= max(p.backlog, next.LastStableOffset) {
		p.backlog, p.caughtUp = 0, true
		if err := p.out.CaughtUp(); err != nil {
			return err
		}
	}
	was := p.caughtUp
	p.caughtUp = end != noOffset && reached >= end
	switch {
	case p.caughtUp == was:
		return nil
	case p.caughtUp:
		return p.out.CaughtUp()
	default:
		return p.out.Behind()
	}
}
