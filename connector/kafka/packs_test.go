package kafka_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirstream/weir/connector/generator"
	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/stream"
)

// randomMessages have every kind of field: nil, empty and long ones, headers, and times that go back or are missing.
func randomMessages(count int, now time.Time) []rawMessage {
	random := rand.New(rand.NewPCG(3, 4))
	field := func() []byte {
		return [][]byte{nil, {}, fmt.Append(nil, random.IntN(50)), []byte(strings.Repeat("long", random.IntN(200)))}[random.IntN(4)]
	}
	messages := make([]rawMessage, count)
	for i := range messages {
		m := rawMessage{Key: fmt.Append(nil, "key", random.IntN(50)), Value: field()}
		m.Tombstone = m.Value == nil
		for range random.IntN(3) {
			m.Headers = append(m.Headers, kafka.Header{Key: string(field()), Value: field()})
		}
		if random.IntN(2) == 0 {
			m.Time = now.Add(-time.Duration(1+random.IntN(1e6)) * time.Millisecond)
		}
		messages[i] = m
	}
	return messages
}

// The exactly-once sink makes its own record batches, and the other has franz-go make them.
func TestBothSinksWriteTheSameRecordsToTheSamePartitions(t *testing.T) {
	t.Parallel()
	codecs := map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}
	for name, codec := range codecs {
		t.Run(name, func(t *testing.T) {
			r := anyCluster(t)
			began := time.Now().Truncate(time.Millisecond)
			messages, exact, plain := randomMessages(3000, began), r.Topic(5, "max.message.bytes=20000"), r.Topic(5)
			r.start(1, func(job *stream.Job) {
				all := stream.Read(job, "in", generator.New(uint64(len(messages)), func(i uint64) rawMessage { return messages[i] }))
				all.Write("exact", kafka.Sink(r.output(exact, kgo.ProducerBatchCompression(codec)), rawFormat))
				all.Write("plain", kafka.AtLeastOnceSink(r.output(plain), rawFormat))
			})
			r.finish()
			r.holds(exact, r.Values(plain)...)
			describe := func(topic string) (lines []string) {
				records := r.Read(topic)
				slices.SortStableFunc(records, func(a, b *kgo.Record) int { return int(a.Partition - b.Partition) })
				for _, record := range records {
					at := min(record.Timestamp.UnixMilli(), began.UnixMilli()) // The time of writing differs.
					lines = append(lines, fmt.Sprintf("%d %d %#v %#v %#v", record.Partition, at, record.Key, record.Value, record.Headers))
				}
				return lines
			}
			if got := describe(exact); len(got) != len(messages) || !slices.Equal(got, describe(plain)) {
				t.Fatal("the topics differ")
			}
		})
	}
}

func TestStagedOutputFollowsANewTopicsPartitions(t *testing.T) {
	r := fakeCluster(t)
	keyed := text.WithKey(func(v string) string { return v })
	in, first, second, model := r.filled(1, numbers(0, 100)...), r.Topic(7), r.Topic(3), r.Topic(3)
	r.until("all is staged", r.write(1, r.endless(in), kafka.Sink(r.output(first), keyed)).has(100))
	r.checkpoint()
	r.write(1, r.bounded(in), kafka.Sink(r.output(second), keyed))
	r.finish()

	next := newRig(t, r.Cluster)
	next.write(1, r.bounded(in), kafka.AtLeastOnceSink(r.output(model), keyed))
	next.finish()
	placed := func(topic string) (places []string) {
		for _, record := range r.Read(topic) {
			places = append(places, fmt.Sprint(string(record.Value), " in ", record.Partition))
		}
		return places
	}
	same(t, placed(second), placed(model)...)
}

func TestBatchesShrinkToALimitThatCannotBeSeen(t *testing.T) {
	r := fakeCluster(t)
	in, out := r.filled(1, numbers(0, 5000)...), r.Topic(1, "max.message.bytes=2000")
	r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Resource: out, Err: kerr.TopicAuthorizationFailed, Count: -1})
	r.write(1, r.bounded(in), kafka.Sink(r.output(out), text))
	r.finish()
	same(t, r.Values(out), numbers(0, 5000)...)
}
