package main

import (
	"context"
	"fmt"
	"iter"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/internal/kafkatest/apache"
)

// A broker is one Apache Kafka process, which all runs of both engines share.
type broker struct {
	cluster *apache.Cluster
	address string
	client  *kgo.Client
	admin   *kadm.Client
	topics  int
}

func startBroker() (*broker, error) {
	c, err := apache.Start(context.Background(), apache.Options{FullSpeed: true})
	if err != nil {
		return nil, err
	}
	address := c.Addresses(apache.Plaintext)[0]
	client, err := kgo.NewClient(kgo.SeedBrokers(address), kgo.ProducerBatchCompression(kgo.Lz4Compression()),
		kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.RecordDeliveryTimeout(cluster.Patience))
	if err != nil {
		c.Close()
		return nil, err
	}
	return &broker{cluster: c, address: address, client: client, admin: kadm.NewClient(client)}, nil
}

func (b *broker) close() {
	b.client.Close()
	b.cluster.Close()
}

func (b *broker) newTopic(t cluster.T) string {
	b.topics++
	topic := fmt.Sprint("bench-", b.topics)
	_, err := b.admin.CreateTopic(context.Background(), parts, 1, nil, topic)
	check(t, err)
	return topic
}

func (b *broker) deleteTopic(t cluster.T, topic string) {
	_, err := b.admin.DeleteTopic(context.Background(), topic)
	check(t, err)
}

func (b *broker) fill(t cluster.T, topic string, values iter.Seq[[]byte]) {
	sent := kgo.AbortingFirstErrPromise(b.client)
	for value := range values {
		b.client.Produce(context.Background(), &kgo.Record{Topic: topic, Value: value}, sent.Promise())
	}
	check(t, sent.Err())
}

// committedValues reads a topic to its end, as a reader at read_committed sees it.
func (b *broker) committedValues(t cluster.T, topic string) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		ctx, cancel := context.WithTimeout(context.Background(), cluster.Patience)
		defer cancel()
		ends := b.endOffsets(ctx, t, topic)
		// A partition's last offset holds a transaction's marker, so the reader has to see markers.
		reader, err := kgo.NewClient(kgo.SeedBrokers(b.address), kgo.ConsumeTopics(topic),
			kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
		check(t, err)
		defer reader.Close()
		for len(ends) > 0 {
			fetches := reader.PollFetches(ctx)
			check(t, fetches.Err())
			for r := range fetches.RecordsAll() {
				if r.Offset+1 >= ends[r.Partition] {
					delete(ends, r.Partition)
				}
				if !r.Attrs.IsControl() && !yield(r.Value) {
					return
				}
			}
		}
	}
}

// endOffsets leaves out the partitions that are empty.
func (b *broker) endOffsets(ctx context.Context, t cluster.T, topic string) map[int32]int64 {
	listed, err := b.admin.ListEndOffsets(ctx, topic)
	check(t, err)
	check(t, listed.Error())
	ends := map[int32]int64{}
	for partition, end := range listed[topic] {
		if end.Offset > 0 {
			ends[partition] = end.Offset
		}
	}
	return ends
}
