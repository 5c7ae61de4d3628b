package kafka_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirstream/weir/connector/generator"
	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/stream"
)

// These tests check that nothing which a job keeps is in memory that the connector uses again.

// manyBatches makes a topic of compressed batches, in which every tenth value is no JSON string.
func (r *rig) manyBatches(codec kgo.CompressionCodec) (topic string, good, bad []string) {
	topic = r.Topic(1)
	client := r.Client(kgo.ProducerBatchCompression(codec), kgo.ProducerBatchMaxBytes(4000))
	var records []*kgo.Record
	for i := range 1000 {
		value := fmt.Sprint("value ", i, strings.Repeat(".", i%20))
		if i%10 == 0 {
			bad = append(bad, value)
		} else {
			good, value = append(good, value), strconv.Quote(value)
		}
		records = append(records, &kgo.Record{Topic: topic, Value: []byte(value)})
	}
	r.check(client.ProduceSync(r.Context(), records...).FirstErr())
	return topic, good, bad
}

func TestValuesAndRejectsOutlastTheirFetch(t *testing.T) {
	t.Parallel()
	for name, codec := range map[string]kgo.CompressionCodec{"none": kgo.NoCompression(), "lz4": kgo.Lz4Compression(), "snappy": kgo.SnappyCompression()} {
		t.Run(name, func(t *testing.T) {
			r := anyCluster(t)
			topic, good, bad := r.manyBatches(codec)
			in, got, dead := r.bounded(topic), &seen[string]{}, &seen[stream.Reject]{}
			in.Cluster.Options = []kgo.Opt{kgo.FetchMaxPartitionBytes(1)}
			r.start(1, func(job *stream.Job) {
				rejects := stream.NewSide[stream.Reject](job)
				stream.Read(job, "in", kafka.Source(in, kafka.JSON[string]()), stream.RejectsTo(rejects)).Write("out", got.sink)
				rejects.Stream().Write("dead", dead.sink)
			})
			r.finish()
			var rejected []string
			for _, reject := range dead.all() {
				rejected = append(rejected, string(reject.Data))
			}
			same(t, got.all(), good...)
			same(t, rejected, bad...)
		})
	}
}

func TestJobMayReplaceAFormatsFunctionsAndKeepTheirBytes(t *testing.T) {
	r := anyCluster(t)
	topic, good, bad := r.manyBatches(kgo.Lz4Compression())
	out, format := r.Topic(1), kafka.JSON[string]()
	var read, written seen[[]byte]
	encode := format.Encode
	format.Decode = func(record *kgo.Record) (string, error) {
		return strings.Trim(string(record.Value), `"`), read.sink(nil)(record.Value)
	}
	format.Encode = func(value string, record *kgo.Record) error {
		if err := encode(value, record); err != nil {
			return err
		}
		return written.sink(nil)(record.Value)
	}
	r.start(1, func(job *stream.Job) {
		keyed := format.WithKey(func(string) string { return "" })
		stream.Read(job, "in", kafka.Source(r.bounded(topic), keyed)).Write("out", kafka.Sink(r.output(out), keyed))
	})
	r.finish()
	for _, kept := range [][][]byte{read.all(), written.all()} {
		var values []string
		for _, value := range kept {
			values = append(values, strings.Trim(string(value), `"`))
		}
		same(t, values, slices.Concat(good, bad)...)
	}
	r.until("the output can be read", func() bool { return len(r.Values(out)) > 0 })
	if key := r.Read(out)[0].Key; key == nil || len(key) > 0 {
		t.Errorf("an empty key was written as %#v", key)
	}
}

func TestAtLeastOnceWritesEachRecordAsItsRoundsTakeTurns(t *testing.T) {
	r := anyCluster(t)
	const count = 80_000 // That is over three rounds.
	out := r.Topic(2)
	r.start(1, func(job *stream.Job) {
		values := stream.Read(job, "in", generator.New(count, func(i uint64) uint64 { return i }))
		values.Write("out", kafka.AtLeastOnceSink(r.output(out), kafka.JSON[uint64]().WithKey(func(i uint64) string { return fmt.Sprint(i) })))
	})
	r.finish()
	var values []string
	for _, record := range r.Read(out) {
		if string(record.Key) == string(record.Value) {
			values = append(values, string(record.Value))
		}
	}
	same(t, values, numbers(0, count)...)
}
