// Package kafkatest gives tests a Kafka cluster: franz-go's kfake on real ports,
// the brokers that WEIR_TEST_KAFKA lists, or Apache Kafka brokers of the test's own.
package kafkatest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirstream/weir/internal/kafkatest/apache"
)

// patience bounds every wait. It allows for a badly loaded machine.
const patience = 2 * time.Minute

// Cluster is a cluster that lasts as long as a test. Its methods fail the test on any error.
type Cluster struct {
	Brokers []string
	// Fake is nil on a real cluster.
	Fake *kfake.Cluster
	// Apache is nil unless the test started the brokers with [StartApache].
	Apache *apache.Cluster

	t      testing.TB
	gate   *gate
	client *kgo.Client
}

// Start returns the real cluster if WEIR_TEST_KAFKA is set, and otherwise a fake one.
func Start(t testing.TB) *Cluster {
	brokers := os.Getenv("WEIR_TEST_KAFKA")
	if brokers == "" {
		return StartFake(t)
	}
	c := &Cluster{t: t, Brokers: strings.Split(brokers, ",")}
	return c.connected()
}

// StartFake starts a fake cluster of three brokers, for a test that causes faults.
func StartFake(t testing.TB, options ...kfake.Opt) *Cluster {
	t.Helper()
	c := &Cluster{t: t, gate: &gate{}}
	var err error
	c.Fake, err = kfake.NewCluster(append(options, kfake.ListenFn(c.gate.listen))...)
	c.check(err)
	t.Cleanup(c.Fake.Close)
	c.Brokers = c.Fake.ListenAddrs()
	return c.connected()
}

// StartApache starts real brokers that the test may configure, kill and freeze. That needs Java and Maven.
// WEIR_TEST_KAFKA_VERSION gives their version, unless the options do.
func StartApache(t testing.TB, options apache.Options) *Cluster {
	t.Helper()
	c := &Cluster{t: t}
	var err error
	options.Version = cmp.Or(options.Version, os.Getenv("WEIR_TEST_KAFKA_VERSION"))
	c.Apache, err = apache.Start(t.Context(), options)
	c.check(err)
	t.Cleanup(c.Apache.Close)
	c.Brokers = c.Apache.Addresses(apache.Plaintext)
	return c.connected()
}

// For returns the same cluster for a subtest, with a client of its own. Its clients start from the given brokers.
func (c *Cluster) For(t testing.TB, brokers []string) *Cluster {
	shared := &Cluster{t: t, Brokers: brokers, Fake: c.Fake, Apache: c.Apache, gate: c.gate}
	return shared.connected()
}

func (c *Cluster) connected() *Cluster {
	c.client = c.connect()
	c.t.Cleanup(func() { c.client.Close() })
	return c
}

func (c *Cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// Client returns a new client, which the test closes. It writes each record to the partition that it names.
func (c *Cluster) Client(options ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	client := c.connect(options...)
	c.t.Cleanup(client.Close)
	return client
}

func (c *Cluster) connect(options ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(c.Brokers...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(10 * time.Millisecond), kgo.FetchMaxWait(50 * time.Millisecond), kgo.UnknownTopicRetries(-1),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }), kgo.RequestRetries(200),
	}, options...)...)
	c.check(err)
	return client
}

// Name returns a name that no other test uses, for a topic or a group.
func Name() string { return "weir-test-" + strings.ToLower(rand.Text()[:10]) }

// Topic makes a topic and returns its name. Each setting is "name=value".
func (c *Cluster) Topic(partitions int, settings ...string) string {
	c.t.Helper()
	topic := Name()
	c.Create(topic, partitions, settings...)
	if c.Fake == nil && c.Apache == nil {
		c.t.Cleanup(func() { c.Delete(topic) })
	}
	return topic
}

// Create makes a topic of the given name.
func (c *Cluster) Create(topic string, partitions int, settings ...string) {
	c.t.Helper()
	wanted := kmsg.CreateTopicsRequestTopic{Topic: topic, NumPartitions: int32(partitions), ReplicationFactor: -1}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		wanted.Configs = append(wanted.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, wanted)
	c.check(kerr.ErrorForCode(Ask[*kmsg.CreateTopicsResponse](c, request).Topics[0].ErrorCode))
	c.awaitKnown(topic, partitions)
}

// awaitKnown waits until every broker knows of a topic's partitions, and each partition's leader serves it.
// The controller answers a change before the brokers have heard of it.
func (c *Cluster) awaitKnown(topic string, partitions int) {
	c.t.Helper()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for _, broker := range Ask[*kmsg.MetadataResponse](c, request).Brokers {
		for {
			response, err := request.RequestWith(ctx, c.client.Broker(int(broker.NodeID)))
			c.check(ctx.Err())
			if err == nil && len(response.Topics[0].Partitions) == partitions {
				break
			}
			time.Sleep(20 * time.Millisecond)
		}
	}
	c.Ends(topic)
}

// Grow adds partitions to a topic, until it has that many.
func (c *Cluster) Grow(topic string, partitions int) {
	c.t.Helper()
	request := kmsg.NewPtrCreatePartitionsRequest()
	request.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: topic, Count: int32(partitions)}}
	c.check(kerr.ErrorForCode(Ask[*kmsg.CreatePartitionsResponse](c, request).Topics[0].ErrorCode))
	c.awaitKnown(topic, partitions)
	c.client.Close() // It remembers fewer.
	c.client = c.connect()
}

// Delete deletes a topic.
func (c *Cluster) Delete(topic string) {
	c.t.Helper()
	request := kmsg.NewPtrDeleteTopicsRequest()
	request.TopicNames, request.Topics = []string{topic}, []kmsg.DeleteTopicsRequestTopic{{Topic: &topic}}
	c.check(kerr.ErrorForCode(Ask[*kmsg.DeleteTopicsResponse](c, request).Topics[0].ErrorCode))
	c.client.PurgeTopicsFromClient(topic)
}

// Ask sends a request and returns its response.
func Ask[R kmsg.Response](c *Cluster, request kmsg.Request) R {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	response, err := c.client.Request(ctx, request)
	c.check(err)
	return response.(R)
}

// Produce writes records to a topic, each to the partition that it names.
func (c *Cluster) Produce(topic string, records ...*kgo.Record) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for _, r := range records {
		r.Topic = topic
	}
	c.check(c.client.ProduceSync(ctx, records...).FirstErr())
}

// ProduceValues deals values out among a topic's partitions.
func (c *Cluster) ProduceValues(topic string, values ...string) {
	c.t.Helper()
	partitions := len(c.Ends(topic))
	records := make([]*kgo.Record, len(values))
	for i, value := range values {
		records[i] = &kgo.Record{Value: []byte(value), Partition: int32(i % partitions)}
	}
	c.Produce(topic, records...)
}

// Ends returns the last stable offset of each partition, once all have a leader.
func (c *Cluster) Ends(topic string) map[int32]int64 {
	c.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		ends, err := c.ends(topic)
		if err == nil || time.Now().After(deadline) {
			c.check(err)
			return ends
		}
	}
}

func (c *Cluster) ends(topic string) (map[int32]int64, error) {
	metadata := kmsg.NewPtrMetadataRequest()
	metadata.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	found := Ask[*kmsg.MetadataResponse](c, metadata).Topics[0]
	err := kerr.ErrorForCode(found.ErrorCode)
	if err != nil {
		return nil, err
	}
	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel, request.Topics = 1, []kmsg.ListOffsetsRequestTopic{{Topic: topic}}
	for _, p := range found.Partitions {
		asked := kmsg.NewListOffsetsRequestTopicPartition()
		asked.Partition, asked.Timestamp = p.Partition, -1
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, asked)
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	response, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return nil, err
	}
	ends := map[int32]int64{}
	for _, answered := range response.Topics {
		for _, p := range answered.Partitions {
			ends[p.Partition], err = p.Offset, errors.Join(err, kerr.ErrorForCode(p.ErrorCode))
		}
	}
	return ends, err
}

// Read returns the records that a reader at read_committed sees now, each partition's in order.
func (c *Cluster) Read(topic string) (records []*kgo.Record) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	ends, from := c.Ends(topic), map[int32]kgo.Offset{}
	for p, end := range ends {
		if end > 0 {
			from[p] = kgo.NewOffset().AtStart()
		}
	}
	reader := c.connect(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: from}),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	defer reader.Close()
	for len(from) > 0 {
		fetches := reader.PollFetches(ctx)
		c.check(fetches.Err())
		for r := range fetches.RecordsAll() {
			if r.Offset < ends[r.Partition] && !r.Attrs.IsControl() {
				records = append(records, r)
			}
			if r.Offset+1 >= ends[r.Partition] {
				delete(from, r.Partition)
			}
		}
	}
	return records
}

// Values returns the values of what Read returns.
func (c *Cluster) Values(topic string) (values []string) {
	c.t.Helper()
	for _, r := range c.Read(topic) {
		values = append(values, string(r.Value))
	}
	return values
}
