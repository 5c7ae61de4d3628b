package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirstream/weir/stream"
)

// session is the use of a transactional id by one client, from fencing all others until an error.
type session struct {
	*producer
	to *destination
	id string
	// timeout is that of a transaction, after which waiting for it is pointless.
	timeout time.Duration

	identity identity
	// written is the sequence's last marker, or zero.
	written stream.Marker
	// open says that a transaction has begun, and Kafka was not asked to end it.
	open  bool
	slots []kgo.Record
}

// identity is what the transaction coordinator knows a producer by.
type identity struct {
	producer int64
	epoch    int16
}

var errIdentityChanged = errors.New("the producer was initialized again, so another may have written meanwhile")

func newSession(to *destination, id string) (*session, error) {
	p, err := newProducer(to.options, kgo.TransactionalID(id))
	if err != nil {
		return nil, err
	}
	return &session{producer: p, to: to, id: id, timeout: p.OptValue(kgo.TransactionTimeout).(time.Duration)}, nil
}

// fence takes over the transactional id, which settles any transaction that was
// under way and stops its producer from starting another. Only then does it read the marker.
func (s *session) fence(ctx context.Context) (err error) {
	bounded, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if s.identity, err = s.identify(bounded); err != nil {
		return fmt.Errorf("fence earlier producers: %w", err)
	}
	s.written, err = lastMarker(ctx, s.to.options, s.to.Markers, s.id)
	return err
}

func (s *session) identify(ctx context.Context) (id identity, err error) {
	id.producer, id.epoch, err = s.ProducerID(ctx)
	return id, err
}

// checkIdentity fails if franz-go has got itself a new epoch, as it does after some
// errors. That would abort the first part of a transaction and leave the rest to be committed.
func (s *session) checkIdentity(ctx context.Context) error {
	now, err := s.identify(ctx)
	if err == nil && now != s.identity {
		return errIdentityChanged
	}
	return err
}

// commit writes a batch and its marker, or neither.
func (s *session) commit(ctx context.Context, b batch, marker stream.Marker) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	if err := s.begin(ctx, b); err != nil {
		return err
	}
	// The marker goes last, since every reader of its topic waits while it is undecided.
	s.produce(ctx, markerRecord(s.to.Markers, s.id, marker))
	if failed, err := s.flush(ctx); err != nil || len(failed) > 0 {
		return fmt.Errorf("write to topic %s: %w", s.to.Markers, errors.Join(err, failed.cause()))
	}
	if err := s.end(ctx, kgo.TryCommit); err != nil {
		return err
	}
	s.written = marker
	return nil
}

// rehearse finds out whether Kafka takes a batch, and leaves nothing of it.
func (s *session) rehearse(ctx context.Context, b batch) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	if err := s.begin(ctx, b); err != nil {
		return err
	}
	return s.end(ctx, kgo.TryAbort)
}

// begin begins a transaction, and returns once the brokers have the batch.
func (s *session) begin(ctx context.Context, b batch) error {
	if err := s.BeginTransaction(); err != nil {
		return err
	}
	if s.open = true; len(s.slots) < len(b.chosen) {
		s.slots = make([]kgo.Record, len(b.chosen))
	}
	now := time.Now()
	for slot, i := range b.chosen {
		s.produce(ctx, s.to.fill(&s.slots[slot], &b.records[i], now))
	}
	failed, err := s.flush(ctx)
	if err != nil {
		return fmt.Errorf("the brokers did not take the records within the transaction timeout of %v: %w", s.timeout, err)
	}
	if err := failed.cause(); !refused(err) {
		return err
	}
	refusal := &refusalError{cause: failed.cause()}
	for slot, i := range b.chosen {
		if failed[&s.slots[slot]] != nil {
			refusal.suspects = append(refusal.suspects, i)
		}
	}
	return refusal
}

func (s *session) end(ctx context.Context, how kgo.TransactionEndTry) error {
	if err := s.checkIdentity(ctx); err != nil {
		return err
	}
	s.open = false
	if err := s.EndTransaction(ctx, how); err != nil {
		return fmt.Errorf("end the transaction: %w", err)
	}
	// Newer brokers raise the epoch with each transaction. Nobody else fits between two that follow each other.
	next := identity{s.identity.producer, s.identity.epoch + 1}
	if now, err := s.identify(ctx); err == nil && now == next {
		s.identity = next
	}
	return s.checkIdentity(ctx)
}

// close tries to abort what is open, so that readers need not wait for the next session or the timeout.
func (s *session) close() {
	defer s.Close()
	ctx, cancel := context.WithTimeout(context.Background(), farewellTimeout)
	defer cancel()
	if s.open && s.AbortBufferedRecords(ctx) == nil {
		_ = s.EndTransaction(ctx, kgo.TryAbort) // Either of those ends it otherwise.
	}
}
