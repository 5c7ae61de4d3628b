package kafka_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/internal/kafkatest"
	"github.com/weirstream/weir/stream"
)

const (
	benchRecords    = 2_000_000
	benchPartitions = 4
)

// BenchmarkCopy copies a topic with a bare franz-go loop, which has no transactions,
// and with a job of one subtask. It reports each sink's speed as a share of the loop's.
func BenchmarkCopy(b *testing.B) {
	c := kafkatest.Start(b)
	in := c.Topic(benchPartitions)
	random := rand.New(rand.NewPCG(1, 2))
	for range benchRecords / 10_000 {
		records := make([]*kgo.Record, 10_000)
		for i := range records {
			account := random.IntN(100_000)
			records[i] = &kgo.Record{Partition: int32(i % benchPartitions), Key: fmt.Appendf(nil, "account-%d", account), Value: fmt.Appendf(nil,
				`{"id":"%016x","account":%d,"cents":%d,"currency":"EUR","time":%d}`, random.Uint64(), account, random.IntN(1e6), 1.7e12+random.Int64N(1e9))}
		}
		c.Produce(in, records...)
	}
	timed := func(total *time.Duration, copyTo func(out string)) {
		out := c.Topic(benchPartitions)
		runtime.GC()
		began := time.Now()
		copyTo(out)
		*total += time.Since(began)
		if got := len(c.Read(out)); got != benchRecords {
			b.Fatalf("%d records were copied", got)
		}
		if c.Fake != nil {
			c.Delete(out)
		}
	}
	var bare, exactly, atLeast time.Duration
	for b.Loop() {
		timed(&bare, func(out string) { copyBare(b, c.Brokers, in, out) })
		timed(&exactly, func(out string) { copyByJob(newRig(b, c), in, out, kafka.Sink) })
		timed(&atLeast, func(out string) { copyByJob(newRig(b, c), in, out, kafka.AtLeastOnceSink) })
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(b.N)*benchRecords/bare.Seconds(), "bare-records/s")
	b.ReportMetric(100*bare.Seconds()/exactly.Seconds(), "exactly-once-%")
	b.ReportMetric(100*bare.Seconds()/atLeast.Seconds(), "at-least-once-%")
}

func copyBare(b *testing.B, brokers []string, in, out string) {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.ConsumeTopics(in))
	if err != nil {
		b.Fatal(err)
	}
	defer client.Close()
	ctx := context.Background()
	for copied := 0; copied < benchRecords; {
		for r := range client.PollFetches(ctx).RecordsAll() {
			r.Topic = out
			client.Produce(ctx, r, nil)
			copied++
		}
	}
	if err := client.Flush(ctx); err != nil {
		b.Fatal(err)
	}
}

type rawMessage = kafka.Message[[]byte]

func copyByJob(r *rig, in, out string, sink func(kafka.Output, kafka.Format[rawMessage]) stream.Sink[rawMessage]) {
	r.run.Interval, r.run.Storage = 5*time.Second, storage.Dir(r.TempDir())
	r.start(1, func(job *stream.Job) {
		format := kafka.Messages(kafka.Bytes())
		stream.Read(job, "in", kafka.Source(r.bounded(in), format)).Write("out", sink(r.output(out), format))
	})
	r.finish()
}
