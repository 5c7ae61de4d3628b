package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/weirstream/weir/internal/retry"
)

// session is the use of a transactional id in one epoch, from fencing all others until an error.
//
// It sends the requests of a transaction itself, and each only once. A request whose answer was lost may
// still arrive, at any later time: a second EndTxn would then commit half of the next transaction. Only a
// new epoch makes such a request harmless, so every error ends the session. franz-go's producer would resend.
//
// For the same reason it needs nothing of KIP-890's second part, and speaks the protocol that all brokers have.
type session struct {
	client      *client
	id          string
	coordinator *kgo.Broker
	producer    int64
	epoch       int16

	// sequences counts the records that each partition has taken in this epoch.
	sequences map[partitionID]int32
	// open says that a transaction may have begun, and is not known to have ended.
	open bool
}

// sessionVersions limits a client to the requests in which the producer adds its partitions and keeps its epoch.
// It keeps any lower limits that the options set.
func sessionVersions(options []kgo.Opt) kgo.Opt {
	limits := map[kmsg.Key]int16{kmsg.Produce: 11, kmsg.AddPartitionsToTxn: 3, kmsg.EndTxn: 4}
	allowed := kversion.Stable()
	if settings, err := resolve(options); err == nil { // Planning reports bad options.
		allowed = cmp.Or(settings.OptValue(kgo.MaxVersions).(*kversion.Versions), allowed)
	}
	versions := &kversion.Versions{}
	allowed.EachMaxKeyVersion(func(key, version int16) {
		if limit, ok := limits[kmsg.Key(key)]; ok {
			version = min(version, limit)
		}
		versions.SetMaxKeyVersion(key, version)
	})
	return kgo.MaxVersions(versions)
}

// fence takes over a transactional id. That settles any transaction that was under way, and stops its producer
// from starting another. The session's transactions are aborted when they take longer than the timeout.
func fence(ctx context.Context, c *client, id string, timeout time.Duration) (*session, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	find := kmsg.NewPtrFindCoordinatorRequest()
	find.CoordinatorKey, find.CoordinatorType = id, 1 // The type says that the key is no group's.
	found, err := find.RequestWith(ctx, c)
	if err == nil {
		err = answerError(found.ErrorCode, found.ErrorMessage)
	}
	if err != nil {
		return nil, fmt.Errorf("find the transaction coordinator: %w", err)
	}

	s := &session{client: c, id: id, coordinator: c.Broker(int(found.NodeID)), sequences: map[partitionID]int32{}}
	request := kmsg.NewPtrInitProducerIDRequest()
	request.TransactionalID, request.TransactionTimeoutMillis = &id, int32(timeout.Milliseconds())
	err = whileBusy(ctx, func() error {
		response, err := request.RequestWith(ctx, s.coordinator)
		if err != nil {
			return err
		}
		s.producer, s.epoch = response.ProducerID, response.ProducerEpoch
		return kerr.ErrorForCode(response.ErrorCode)
	})
	if err != nil {
		return nil, fmt.Errorf("fence earlier producers at broker %d: %w", found.NodeID, err)
	}
	return s, nil
}

// busyPatience is how long the coordinator may take to finish a transaction, before the job's status says so.
const busyPatience = 3 * time.Second

// whileBusy asks again while the coordinator is finishing the last transaction. That answer says that the request had no effect.
func whileBusy(ctx context.Context, ask func() error) error {
	began := time.Now()
	for pause := 2 * time.Millisecond; ; pause = min(pause*3/2, 200*time.Millisecond) {
		err := ask()
		if !errors.Is(err, kerr.ConcurrentTransactions) {
			return err
		}
		if time.Since(began) > busyPatience || retry.Sleep(ctx, pause) != nil {
			return fmt.Errorf("the coordinator is still finishing the last transaction, for which it may wait for a broker that does not answer: %w", err)
		}
	}
}

// begin begins a transaction that may write to the partitions.
func (s *session) begin(ctx context.Context, partitions []partitionID) error {
	request := kmsg.NewPtrAddPartitionsToTxnRequest()
	request.TransactionalID, request.ProducerID, request.ProducerEpoch = s.id, s.producer, s.epoch
	for topic, indexes := range byTopic(partitions) {
		request.Topics = append(request.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: topic, Partitions: indexes})
	}
	s.open = true
	err := whileBusy(ctx, func() error {
		response, err := request.RequestWith(ctx, s.coordinator)
		if err != nil {
			return err
		}
		// When one partition is at fault, the others say only that they were not attempted.
		for _, topic := range response.Topics {
			for _, p := range topic.Partitions {
				if p.ErrorCode != 0 && (err == nil || errors.Is(err, kerr.OperationNotAttempted)) {
					err = fmt.Errorf("%s: %w", partitionID{topic.Topic, p.Partition}, kerr.ErrorForCode(p.ErrorCode))
				}
			}
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("begin a transaction: %w", err)
	}
	return nil
}

// write writes packs in the open transaction, and returns once the brokers have them all.
func (s *session) write(ctx context.Context, packs map[partitionID][]*pack) error {
	batches := map[partitionID][]numberedPack{}
	for p, queue := range packs {
		for _, next := range queue {
			batches[p] = append(batches[p], numberedPack{next, sequence{s.producer, s.epoch, s.sequences[p]}})
			s.sequences[p] = (s.sequences[p] + next.Count) & math.MaxInt32 // Kafka's sequence numbers wrap to zero.
		}
	}
	return s.client.produceAll(ctx, &s.id, batches)
}

// end commits or aborts the open transaction.
func (s *session) end(ctx context.Context, how kgo.TransactionEndTry) error {
	request := kmsg.NewPtrEndTxnRequest()
	request.TransactionalID, request.ProducerID, request.ProducerEpoch, request.Commit = s.id, s.producer, s.epoch, bool(how)
	err := whileBusy(ctx, func() error {
		response, err := request.RequestWith(ctx, s.coordinator)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.ErrorCode)
	})
	if err != nil {
		return fmt.Errorf("end the transaction: %w", err)
	}
	s.open = false
	return nil
}

// transact writes each group of packs in turn, in one transaction, and ends that.
func (s *session) transact(ctx context.Context, how kgo.TransactionEndTry, groups ...map[partitionID][]*pack) error {
	var partitions []partitionID
	for _, packs := range groups {
		partitions = slices.AppendSeq(partitions, maps.Keys(packs))
	}
	if len(partitions) == 0 {
		return nil
	}
	if err := s.begin(ctx, partitions); err != nil {
		return err
	}
	for _, packs := range groups {
		if err := s.write(ctx, packs); err != nil {
			return err
		}
	}
	return s.end(ctx, how)
}

// abandon tries to abort what is open, so that readers need not wait for the next session or the timeout.
// It asks for a new epoch, which the coordinator grants only to the producer that has the current one.
func (s *session) abandon() {
	if !s.open {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), farewellTimeout)
	defer cancel()
	request := kmsg.NewPtrInitProducerIDRequest()
	request.TransactionalID, request.ProducerID, request.ProducerEpoch = &s.id, s.producer, s.epoch
	request.TransactionTimeoutMillis = int32(farewellTimeout.Milliseconds())
	_, _ = request.RequestWith(ctx, s.coordinator) // If this fails, one of the other two ends the transaction.
}
