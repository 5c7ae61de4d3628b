package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirstream/weir/stream"
)

// maxRun is how many records are decoded before they are emitted.
const maxRun = 1024

// partition is the reading of one split.
type partition[T any] struct {
	*reader[T]
	feed *feed
	out  *stream.Output[T, Position]
	at   Position

	caughtUp bool
	// backlog is the first end that was heard of, until it has been reached.
	backlog int64

	// values were decoded from records, and are yet to be emitted.
	values  []T
	records []*kgo.Record
}

// Read implements [stream.Reader]. It returns no retryable error, since the
// client gets over outages by itself. After any other, the next attempt finds
// out in List whether the saved position is still good.
func (r *reader[T]) Read(ctx context.Context, split stream.Split[Position], out *stream.Output[T, Position]) error {
	if split.Position.ended() {
		return nil
	}
	p := &partition[T]{reader: r, feed: r.fetcher.add(idOf(split), split.Position), out: out, at: split.Position, backlog: noOffset}
	defer r.fetcher.remove(p.feed)
	for !p.at.ended() {
		next, err := r.fetcher.next(ctx, p.feed)
		if err != nil {
			return err
		}
		if err := p.check(next); err != nil {
			return err
		}
		if err := p.emit(ctx, next.Records); err != nil {
			return err
		}
		if err := p.reportEnd(next); err != nil {
			return err
		}
	}
	return nil
}

// check returns an error unless a fetch goes on from the position.
func (p *partition[T]) check(next fetch) error {
	id, err := p.feed.id, next.Err
	if loss, ok := errors.AsType[*kgo.ErrDataLoss](err); ok {
		reason := fmt.Sprintf("the partition was truncated to offset %d, so records that were read are gone", loss.ResetTo)
		if err := p.s.SkipOrFail(stream.Reject{Position: fmt.Sprintf("%s from offset %d", id, p.at.Offset), Reason: reason}); err != nil {
			return err
		}
		p.at.Offset, p.at.Epoch = loss.ResetTo, -1
		return p.out.Advance(p.at)
	}
	switch {
	case remade(p.at.TopicID, next.topicID):
		return errRemade(id.topic)
	case errors.Is(err, kerr.UnknownTopicID):
		return fmt.Errorf("topic %s was deleted, or deleted and made anew: %w", id.topic, err)
	case errors.Is(err, kerr.OffsetOutOfRange):
		return p.errGone()
	case err != nil && !passing(err):
		return fmt.Errorf("read %s: %w", id.at(p.at.Offset), err)
	case len(next.Records) == 0:
		return nil
	}
	// Even with resets off, the client moves a starting offset into the log's bounds if its metadata lacks the partition.
	if first := next.Records[0].Offset; first < p.at.Offset || first > p.at.Offset && next.LogStartOffset > p.at.Offset {
		return p.errGone()
	}
	return nil
}

func (p *partition[T]) errGone() error {
	return fmt.Errorf("%s is no longer in the log: it was deleted before it was read", p.feed.id.at(p.at.Offset))
}

// passing reports whether the client goes on fetching after an error.
func passing(err error) bool {
	return kerr.IsRetriable(err) || kgo.IsRetryableBrokerErr(err) || is[net.Error](err) || errors.Is(err, io.EOF)
}

func (p *partition[T]) after(record *kgo.Record) Position {
	at := p.at
	at.Offset, at.Epoch = record.Offset+1, record.LeaderEpoch
	return at
}

func (p *partition[T]) emit(ctx context.Context, records []*kgo.Record) error {
	reached := p.at
	for _, record := range records {
		if p.at.End != noOffset && record.Offset >= p.at.End {
			reached.Offset = p.at.End
			break
		}
		if reached = p.after(record); record.Attrs.IsControl() {
			continue
		}
		if err := p.decode(ctx, record); err != nil {
			return err
		}
	}
	if err := p.flush(); err != nil || p.at == reached {
		return err
	}
	p.moveTo(reached)
	return p.out.Advance(reached)
}

func (p *partition[T]) decode(ctx context.Context, record *kgo.Record) (err error) {
	value, refusal := p.format.Decode(record)
	if refusal != nil && !stream.BlamesRecord(refusal) {
		value, refusal, err = p.decodeAgain(ctx, record)
		if err != nil {
			return err
		}
	}
	if refusal == nil {
		if p.values, p.records = append(p.values, value), append(p.records, record); len(p.values) < maxRun {
			return nil
		}
		return p.flush()
	}
	if err := p.flush(); err != nil {
		return err
	}
	p.moveTo(p.after(record))
	return p.out.Reject(stream.Reject{Position: p.feed.id.at(record.Offset), Reason: refusal.Error(), Data: record.Value}, p.at)
}

// decodeAgain waits until the format can say what a record is. Meanwhile the records before it go on, and the partition is not idle.
func (p *partition[T]) decodeAgain(ctx context.Context, record *kgo.Record) (value T, refusal, err error) {
	p.caughtUp = false
	if err := errors.Join(p.flush(), p.out.Behind()); err != nil {
		return value, nil, err
	}
	refusal, err = tryAgain(ctx, p.s, "decode "+p.feed.id.at(record.Offset), func() (err error) {
		value, err = p.format.Decode(record)
		return err
	})
	return value, refusal, err
}

func (p *partition[T]) flush() error {
	if len(p.values) == 0 {
		return nil
	}
	if err := p.out.EmitAll(p.values, func(i int) Position { return p.after(p.records[i]) }); err != nil {
		return err
	}
	p.moveTo(p.after(p.records[len(p.records)-1]))
	clear(p.values)
	clear(p.records)
	p.values, p.records, p.caughtUp = p.values[:0], p.records[:0], false
	return nil
}

func (p *partition[T]) moveTo(at Position) {
	p.at = at
	p.feed.offset.Store(at.Offset)
}

// reportEnd says whether the partition is at its end. It is not while a transaction
// is open in it or its broker is silent, for then records may be waiting.
func (p *partition[T]) reportEnd(next fetch) error {
	if p.at.End != noOffset {
		return nil
	}
	end := next.HighWatermark
	if p.backlog == noOffset {
		p.backlog = end
	}
	// Transactions may overlap for ever, so having read the backlog must do for a source to count as loaded.
	if p.backlog > 0 && p.at.Offset >= max(p.backlog, next.LastStableOffset) {
		p.backlog, p.caughtUp = 0, true
		if err := p.out.CaughtUp(); err != nil {
			return err
		}
	}
	was := p.caughtUp
	switch p.caughtUp = end != noOffset && p.at.Offset >= end; {
	case p.caughtUp == was:
		return nil
	case p.caughtUp:
		return p.out.CaughtUp()
	default:
		return p.out.Behind()
	}
}
