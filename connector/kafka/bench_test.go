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
	"github.com/weirstream/weir/connector/generator"
	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/internal/kafkatest"
	"github.com/weirstream/weir/stream"
)

// The benchmarks time a job of one subtask beside a bare franz-go loop, which has no transactions
// and keeps nothing. They report the job's speed as a share of the loop's, by the clock and by CPU time.

const benchPartitions = 4

type rawMessage = kafka.Message[[]byte]

var rawFormat = kafka.Messages(kafka.Bytes())

// load is what one run moves: count messages, which repeat the samples in turn.
type load struct {
	count   int
	samples []rawMessage
}

func (l load) message(i int) rawMessage { return l.samples[i%len(l.samples)] }

// newLoad makes keyed messages of JSON text. There are so many samples that no batch holds one twice.
func newLoad(size, count int) load {
	random, samples := rand.New(rand.NewPCG(1, 2)), make([]rawMessage, 16<<20/size)
	for i := range samples {
		customer := random.IntN(500_000)
		value := fmt.Appendf(nil, `{"id":"%016x","customer":"customer-%d","time":%d,"items":[`, random.Uint64(), customer, 1.7e12+random.Int64N(1e9))
		for len(value) < size {
			value = fmt.Appendf(value, `{"sku":"sku-%d","quantity":%d,"cents":%d,"note":null},`, random.IntN(10_000), random.IntN(9), random.IntN(1e5))
		}
		samples[i] = rawMessage{Key: fmt.Appendf(nil, "customer-%d", customer), Value: value[:size]}
	}
	return load{count, samples}
}

func eachLoad(b *testing.B, run func(*testing.B, *kafkatest.Cluster, load)) {
	for _, l := range []struct{ size, count int }{{100, 5_000_000}, {330, 3_000_000}, {10_000, 100_000}} {
		b.Run(fmt.Sprint(l.size, "B"), func(b *testing.B) { run(b, kafkatest.Start(b), newLoad(l.size, l.count)) })
	}
}

func eachRawSink(b *testing.B, run func(*testing.B, func(kafka.Output, kafka.Format[rawMessage]) stream.Sink[rawMessage])) {
	b.Run("exactly-once", func(b *testing.B) { run(b, kafka.Sink) })
	b.Run("at-least-once", func(b *testing.B) { run(b, kafka.AtLeastOnceSink) })
}

func BenchmarkSource(b *testing.B) {
	eachLoad(b, func(b *testing.B, c *kafkatest.Cluster, l load) {
		in := c.Topic(benchPartitions)
		produceBare(b, c, in, l)
		read := 0
		counted := func(run func()) func() {
			return func() {
				read = 0
				run()
				if read != l.count {
					b.Fatalf("%d messages of %d were read", read, l.count)
				}
			}
		}
		compare(b, l, counted(func() {
			client := bareClient(b, c, kgo.ConsumeTopics(in))
			defer client.Close()
			for read < l.count {
				for range client.PollFetches(b.Context()).RecordsAll() {
					read++
				}
			}
		}), counted(func() {
			runJob(b, c, func(r *rig, job *stream.Job) {
				stream.Read(job, "in", kafka.Source(r.bounded(in), kafka.Bytes())).Write("out", func(*stream.Subtask) func([]byte) error {
					return func([]byte) error {
						read++
						return nil
					}
				})
			})
		}))
	})
}

func BenchmarkSink(b *testing.B) {
	eachRawSink(b, func(b *testing.B, sink func(kafka.Output, kafka.Format[rawMessage]) stream.Sink[rawMessage]) {
		eachLoad(b, func(b *testing.B, c *kafkatest.Cluster, l load) {
			out := c.Topic(benchPartitions)
			compare(b, l, func() { produceBare(b, c, out, l) }, func() {
				runJob(b, c, func(r *rig, job *stream.Job) {
					messages := generator.New(uint64(l.count), func(i uint64) rawMessage { return l.message(int(i)) })
					stream.Read(job, "in", messages).Write("out", sink(r.output(out), rawFormat))
				})
			})
			checkWritten(b, c, out, l)
		})
	})
}

// BenchmarkCopy goes from Kafka to Kafka, exactly once.
func BenchmarkCopy(b *testing.B) {
	c, l := kafkatest.Start(b), newLoad(330, 3_000_000)
	in, out := c.Topic(benchPartitions), c.Topic(benchPartitions)
	produceBare(b, c, in, l)
	compare(b, l, func() {
		client := bareClient(b, c, kgo.ConsumeTopics(in))
		defer client.Close()
		for copied := 0; copied < l.count; {
			for r := range client.PollFetches(b.Context()).RecordsAll() {
				r.Topic = out
				client.Produce(context.Background(), r, nil)
				copied++
			}
		}
		_ = client.Flush(b.Context()) // checkWritten counts the messages.
	}, func() {
		runJob(b, c, func(r *rig, job *stream.Job) {
			stream.Read(job, "in", kafka.Source(r.bounded(in), rawFormat)).Write("out", kafka.Sink(r.output(out), rawFormat))
		})
	})
	checkWritten(b, c, out, l)
}

// compare times both ways of moving a load. One more run of the loop comes first, to warm the broker and grow the heap.
func compare(b *testing.B, l load, bare, job func()) {
	var bareCost, jobCost cost
	bare()
	for b.Loop() {
		bareCost.add(bare)
		jobCost.add(job)
	}
	moved := float64(b.N * l.count)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(moved/bareCost.wall.Seconds(), "bare-messages/s")
	b.ReportMetric(moved/jobCost.wall.Seconds(), "messages/s")
	b.ReportMetric(float64(jobCost.cpu)/moved, "CPU-ns/message")
	b.ReportMetric(100*bareCost.wall.Seconds()/jobCost.wall.Seconds(), "%-of-bare")
	b.ReportMetric(100*bareCost.cpu.Seconds()/jobCost.cpu.Seconds(), "%-of-bare-by-CPU")
}

// cost is time by the clock, and this process's CPU time. That includes a fake cluster's, and not a real one's.
type cost struct{ wall, cpu time.Duration }

func (c *cost) add(run func()) {
	runtime.GC()
	began, used := time.Now(), cpuTime()
	run()
	c.wall += time.Since(began)
	c.cpu += cpuTime() - used
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for a bad argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// checkWritten checks that every run of compare has written the load. Transactions add a few offsets of their own.
func checkWritten(b *testing.B, c *kafkatest.Cluster, topic string, l load) {
	var written int
	for _, end := range c.Ends(topic) {
		written += int(end)
	}
	if want := (2*b.N + 1) * l.count; written < want-l.count/20 || written > want+l.count/20 {
		b.Fatalf("%d messages were written, and not %d", written, want)
	}
}

func bareClient(b *testing.B, c *kafkatest.Cluster, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.Brokers...))...)
	if err != nil {
		b.Fatal(err)
	}
	return client
}

func produceBare(b *testing.B, c *kafkatest.Cluster, topic string, l load) {
	client := bareClient(b, c)
	defer client.Close()
	for i := range l.count {
		m := l.message(i)
		client.Produce(context.Background(), &kgo.Record{Topic: topic, Key: m.Key, Value: m.Value}, nil)
	}
	if err := client.Flush(b.Context()); err != nil {
		b.Fatal(err)
	}
}

// runJob runs a job to its end, with checkpoints on disk.
func runJob(b *testing.B, c *kafkatest.Cluster, build func(*rig, *stream.Job)) {
	r := newRig(b, c)
	r.run.Interval, r.run.Storage = 5*time.Second, storage.Dir(b.TempDir())
	r.start(1, func(job *stream.Job) { build(r, job) })
	r.finish()
}
