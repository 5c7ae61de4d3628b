package kafka

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

// These are single requests to a partition's leader, for which franz-go's producer and consumer decide too much themselves.

// numberedPack is a pack with its place among its producer's.
type numberedPack struct {
	*pack
	sequence
}

// packError says that a broker did not take a pack.
type packError struct {
	error
	pack *pack
}

func (e packError) Unwrap() error { return e.error }

var requestBuffers = sync.Pool{New: func() any { return new([]byte) }}

// produceAll writes each partition's packs in order, to all leaders at once. It sends no request twice.
func (c *client) produceAll(ctx context.Context, transactionalID *string, packs map[partitionID][]numberedPack) error {
	byLeader := map[int32]map[partitionID][]numberedPack{}
	for p, queue := range packs {
		_, l, err := c.locate(ctx, p)
		if err != nil {
			return err
		}
		if byLeader[l.broker] == nil {
			byLeader[l.broker] = map[partitionID][]numberedPack{}
		}
		byLeader[l.broker][p] = queue
	}
	group, ctx := errgroup.WithContext(ctx)
	for broker, queues := range byLeader {
		group.Go(func() error {
			// A request takes one pack of each partition.
			buffer := requestBuffers.Get().(*[]byte)
			for len(queues) > 0 {
				round := map[partitionID]numberedPack{}
				for p, queue := range queues {
					round[p], queues[p] = queue[0], queue[1:]
				}
				if _, err := c.produce(ctx, broker, transactionalID, round, buffer); err != nil {
					return err
				}
				maps.DeleteFunc(queues, func(_ partitionID, queue []numberedPack) bool { return len(queue) == 0 })
			}
			requestBuffers.Put(buffer)
			return nil
		})
	}
	return group.Wait()
}

// locate returns a partition's topic and its leader, as they were last described.
func (c *client) locate(ctx context.Context, p partitionID) (topicInfo, leader, error) {
	info, err := c.recall(ctx, p.topic)
	if err != nil {
		return info, leader{}, err
	}
	l, ok := info.leaders[p]
	if !ok || l.broker < 0 {
		c.doubt(p.topic)
		return info, l, fmt.Errorf("%s: %w", p, kerr.LeaderNotAvailable)
	}
	return info, l, nil
}

// produce sends one request with a pack for each of some partitions, and returns once every replica that is in sync has them.
// It builds the request in buffer, which may be used again if it succeeds.
func (c *client) produce(ctx context.Context, broker int32, transactionalID *string, packs map[partitionID]numberedPack, buffer *[]byte) (map[partitionID]kmsg.ProduceResponseTopicPartition, error) {
	request := kmsg.NewPtrProduceRequest()
	request.TransactionID, request.Acks = transactionalID, -1
	request.TimeoutMillis = int32(c.OptValue(kgo.ProduceRequestTimeout).(time.Duration).Milliseconds())
	data, now := (*buffer)[:0], time.Now().UnixMilli()
	for name, indexes := range byTopic(slices.Collect(maps.Keys(packs))) {
		topic := kmsg.ProduceRequestTopic{Topic: name}
		for _, index := range indexes {
			next, start := packs[partitionID{name, index}], len(data)
			data = next.appendBatch(data, next.sequence, now)
			topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: index, Records: data[start:]})
		}
		request.Topics = append(request.Topics, topic)
	}
	*buffer = data
	response, err := request.RequestWith(ctx, c.Broker(int(broker)))
	if err != nil {
		return nil, fmt.Errorf("send to broker %d: %w", broker, err)
	}
	answers := map[partitionID]kmsg.ProduceResponseTopicPartition{}
	for _, answered := range response.Topics {
		for _, p := range answered.Partitions {
			answers[partitionID{answered.Topic, p.Partition}] = p
		}
	}
	for p, sent := range packs {
		answer, ok := answers[p]
		err := answerError(answer.ErrorCode, answer.ErrorMessage)
		if !ok {
			err = errNotMentioned
		}
		if err != nil {
			return nil, packError{fmt.Errorf("%s at broker %d: %w", p, broker, err), sent.pack}
		}
	}
	return answers, nil
}

// fetchWait is how long a broker may hold the request of fetchAt while it has no records.
const fetchWait = 500 * time.Millisecond

// fetched is the answer to one fetch of a partition's records and control records.
type fetched struct {
	records []*kgo.Record
	// next is the offset to fetch next. It also passes what was aborted, and batches that hold no record.
	next int64
	// emptyTo is set if the leader had not a byte to give. Then it is the partition's last stable offset.
	emptyTo int64
}

// fetchAt fetches a partition once, from an offset on. It gets one batch, and more if they fit in maxBytes.
// With lastStable as the end it leaves out what was aborted, and with highWatermark it does not.
func (c *client) fetchAt(ctx context.Context, p partitionID, offset int64, maxBytes int32, end place) (fetched, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	info, l, err := c.locate(ctx, p)
	if err != nil {
		return fetched{}, err
	}
	asked := kmsg.NewFetchRequestTopicPartition()
	asked.Partition, asked.CurrentLeaderEpoch, asked.FetchOffset, asked.PartitionMaxBytes = p.index, l.epoch, offset, maxBytes
	request := kmsg.NewPtrFetchRequest()
	request.MaxWaitMillis, request.MinBytes, request.MaxBytes = int32(fetchWait.Milliseconds()), 1, maxBytes
	request.IsolationLevel = end.isolation
	request.Topics = []kmsg.FetchRequestTopic{{Topic: p.topic, TopicID: info.id, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
	response, err := request.RequestWith(ctx, c.Broker(int(l.broker)))
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	got := fetched{next: offset}
	// A broker answers a client that is over its quota with no partition at all.
	if err == nil && len(response.Topics) > 0 && len(response.Topics[0].Partitions) > 0 {
		answer := &response.Topics[0].Partitions[0]
		options := kgo.ProcessFetchPartitionOpts{KeepControlRecords: true, Topic: p.topic, Partition: p.index, Offset: offset}
		if end == lastStable {
			options.IsolationLevel = kgo.ReadCommitted()
		}
		var read kgo.FetchPartition
		read, got.next = kgo.ProcessFetchPartition(options, answer, c.OptValue(kgo.WithDecompressor).(kgo.Decompressor), nil)
		got.records, err = read.Records, read.Err
		if len(answer.RecordBatches) == 0 && response.ThrottleMillis == 0 {
			got.emptyTo = answer.LastStableOffset
		}
	}
	if err != nil {
		c.doubt(p.topic)
		return fetched{}, fmt.Errorf("read %s from broker %d: %w", p.at(offset), l.broker, err)
	}
	return got, nil
}
