package kafka_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"syscall"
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
	timed := func(total *cost, copyTo func(out string)) {
		out := c.Topic(benchPartitions)
		runtime.GC()
		began, used := time.Now(), cpuTime()
		copyTo(out)
		total.wall += time.Since(began).Seconds()
		total.cpu += (cpuTime() - used).Seconds()
		var copied int64
		for _, end := range c.Ends(out) {
			copied += end
		}
		// Transactions add a few offsets of their own.
		if copied < benchRecords*99/100 || copied > benchRecords*101/100 {
			b.Fatalf("%d records were copied", copied)
		}
		if c.Fake != nil {
			c.Delete(out)
		}
	}
	var bare, exactly, atLeast cost
	timed(&cost{}, func(out string) { copyBare(b, c.Brokers, in, out) }) // The first copy pays for growing the heap.
	for b.Loop() {
		timed(&bare, func(out string) { copyBare(b, c.Brokers, in, out) })
		timed(&exactly, func(out string) { copyByJob(newRig(b, c), in, out, kafka.Sink) })
		timed(&atLeast, func(out string) { copyByJob(newRig(b, c), in, out, kafka.AtLeastOnceSink) })
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(b.N)*benchRecords/bare.wall, "bare-records/s")
	for name, job := range map[string]cost{"exactly-once": exactly, "at-least-once": atLeast} {
		b.ReportMetric(100*bare.wall/job.wall, name+"-%")
		b.ReportMetric(100*bare.cpu/job.cpu, name+"-%-by-CPU")
	}
}

// cost is in seconds. The CPU time includes a fake cluster's.
type cost struct{ wall, cpu float64 }

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for a bad argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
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
