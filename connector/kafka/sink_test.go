package kafka_test

import (
	"io"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/stream"
)

type textSink func(kafka.Output, kafka.Format[string]) stream.Sink[string]

func eachSink(t *testing.T, test func(*testing.T, textSink)) {
	t.Parallel()
	t.Run("exactly once", func(t *testing.T) { test(t, kafka.Sink) })
	t.Run("at least once", func(t *testing.T) { test(t, kafka.AtLeastOnceSink) })
}

// uncompressed lets a test see which records a produce request holds.
var uncompressed = kgo.ProducerBatchCompression(kgo.NoCompression())

// refuse has the brokers refuse each batch with a value that holds the word.
func (r *rig) refuse(topic, word string) {
	r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: topic, Err: kerr.InvalidRecord, Count: -1, When: func(request kmsg.Request) bool {
		return produces(request, word)
	}})
}

func produces(request kmsg.Request, word string) bool {
	produce, ok := request.(*kmsg.ProduceRequest)
	return ok && slices.ContainsFunc(produce.Topics, func(topic kmsg.ProduceRequestTopic) bool {
		return slices.ContainsFunc(topic.Partitions, func(p kmsg.ProduceRequestTopicPartition) bool { return strings.Contains(string(p.Records), word) })
	})
}

func TestSinkKeepsEachKeysOrderInOnePartition(t *testing.T) {
	eachSink(t, func(t *testing.T, sink textSink) {
		r := anyCluster(t)
		values, out := numbers(100_000, 140_000), r.Topic(4)
		r.write(2, r.bounded(r.filled(1, values...)), sink(r.output(out), text.WithKey(func(v string) string { return v[5:] })))
		r.finish()
		r.holds(out, values...)
		last := map[string]*kgo.Record{}
		for _, record := range r.Read(out) {
			if before := last[string(record.Key)]; before != nil && (before.Partition != record.Partition || string(before.Value) > string(record.Value)) {
				t.Fatalf("%s in partition %d follows %s in partition %d", record.Value, record.Partition, before.Value, before.Partition)
			}
			last[string(record.Key)] = record
		}
	})
}

func TestOutputAppearsOnlyWithItsCheckpoint(t *testing.T) {
	r := anyCluster(t)
	in, out := r.filled(3, numbers(0, 100)...), r.Topic(2)
	r.until("all is staged", r.write(3, r.endless(in), kafka.Sink(r.output(out), text)).has(100))
	r.crash()
	same(t, r.Values(out))

	r.until("all is staged again", r.write(3, r.endless(in), kafka.Sink(r.output(out), text)).has(100))
	r.checkpoint()
	// Each successor is given the three subtasks' commits again.
	r.write(2, r.endless(in), kafka.Sink(r.output(out), text))
	r.checkpoint()
	r.holds(out, numbers(0, 100)...)
}

func TestNewRunNeverSkipsOutput(t *testing.T) {
	r := anyCluster(t)
	in, out := r.Topic(1), r.Topic(1)
	passed := r.write(1, r.endless(in), kafka.Sink(r.output(out), text))
	for i, value := range numbers(0, 5) {
		r.ProduceValues(in, value)
		r.until("it is staged", passed.has(i+1))
		r.checkpoint()
	}
	r.crash()

	// The same job and sink, whose checkpoints now have lower numbers than the markers.
	next := newRig(t, r.Cluster)
	next.write(1, r.bounded(in), kafka.Sink(r.output(out), text))
	next.finish()
	r.holds(out, slices.Repeat(numbers(0, 5), 2)...)
}

func TestRefusedRecordFailsTheCommitUntilItIsSkipped(t *testing.T) {
	r := fakeCluster(t)
	good := numbers(0, 198)
	in, out := r.filled(1, slices.Concat(good[:37], []string{"poison 1"}, good[37:150], []string{"poison 2"}, good[150:])...), r.Topic(3)
	r.refuse(out, "poison")
	sink := kafka.Sink(r.output(out, uncompressed), text.WithKey(func(v string) string { return "k" + v }))
	for _, poison := range []string{"poison 1", "poison 2"} {
		r.write(1, r.bounded(in), sink)
		r.run.Skip = append(r.run.Skip, r.fails(out, `key "k`+poison, "INVALID_RECORD"))
		same(t, r.Values(out))
	}
	r.write(1, r.bounded(in), sink)
	r.finish()
	same(t, r.Values(out), good...)
}

func TestAtLeastOnceRejectsOnlyTheRefusedRecord(t *testing.T) {
	r := fakeCluster(t)
	good := numbers(0, 99)
	in, out := r.filled(1, slices.Concat(good[:37], []string{"poison"}, good[37:])...), r.Topic(1)
	r.refuse(out, "poison")
	sink := kafka.AtLeastOnceSink(r.output(out, uncompressed), text)
	r.write(1, r.bounded(in), sink)
	r.fails(out, "INVALID_RECORD")

	dead := rejectsOf(r, r.bounded(in), text, sink)
	if len(dead) != 1 || string(dead[0].Data) != "poison" {
		t.Fatalf("the rejects are %+v", dead)
	}
	if got := r.Values(out); !slices.Equal(got[max(len(got)-62, 0):], good[37:]) || !slices.Equal(got[:37], good[:37]) {
		t.Fatalf("the output is %q", got)
	}
}

// rejectsOf runs a job to its end, and returns its sink's rejects.
func rejectsOf[T any](r *rig, in kafka.Input, format kafka.Format[T], sink stream.Sink[T]) []stream.Reject {
	r.Helper()
	dead := &seen[stream.Reject]{}
	r.start(1, func(job *stream.Job) {
		rejects := stream.NewSide[stream.Reject](job)
		stream.Read(job, "in", kafka.Source(in, format)).Write("out", sink, stream.RejectsTo(rejects))
		rejects.Stream().Write("dead", dead.sink)
	})
	r.finish()
	return dead.all()
}

func TestWhatTheTopicWouldRefuseIsRejectedBeforehand(t *testing.T) {
	eachSink(t, func(t *testing.T, sink textSink) {
		r := anyCluster(t)
		// Together they are far over the limit, which is on a batch.
		good := append(numbers(0, 1000), strings.Repeat("y", 1900))
		in := r.filled(1, append([]string{strings.Repeat("x", 2000), "keyless"}, good...)...)
		out := r.Topic(1, "max.message.bytes=2000", "cleanup.policy=compact")
		format := kafka.Format[string]{Encode: func(value string, record *kgo.Record) error {
			record.Value = []byte(value)
			if value != "keyless" {
				record.Key = record.Value[:min(len(value), 4)]
			}
			return nil
		}}
		dead := rejectsOf(r, r.bounded(in), text, sink(r.output(out, uncompressed), format))
		if len(dead) != 2 || !strings.Contains(dead[0].Reason, "max.message.bytes") || !strings.Contains(dead[1].Reason, "no key") {
			t.Fatalf("the rejects are %.200v", dead)
		}
		r.holds(out, good...)
	})
}

func TestRecordThatTheClientTurnsAwayIsNotLost(t *testing.T) {
	r := anyCluster(t)
	in := r.filled(1, strings.Repeat("x", 2000))
	r.write(1, r.bounded(in), kafka.AtLeastOnceSink(r.output(r.Topic(1), kgo.MaxBufferedBytes(1000)), text))
	if r.fails("MESSAGE_TOO_LARGE") == "" {
		t.Error("the record cannot be skipped")
	}
}

func TestUnencodableValueFailsTheJobUntilItIsSkipped(t *testing.T) {
	r := anyCluster(t)
	in, out := r.filled(1, "4", "-1", "9"), r.Topic(1)
	job := func(job *stream.Job) {
		squares := stream.Read(job, "in", kafka.Source(r.bounded(in), kafka.JSON[float64]()))
		stream.Map(squares, math.Sqrt).Write("out", kafka.Sink(r.output(out), kafka.JSON[float64]()))
	}
	r.start(1, job)
	r.run.Skip = []string{r.fails("NaN", "partition 0 offset 1")}
	r.start(1, job)
	r.finish()
	r.holds(out, "2", "3")
}

func TestSkipOfAnUnencodableValueCoversNoOther(t *testing.T) {
	r := anyCluster(t)
	in := r.filled(1, "a", "b")
	sink := kafka.Sink(r.output(r.Topic(1)), kafka.Format[string]{Encode: func(string, *kgo.Record) error { return io.ErrShortBuffer }})
	r.write(1, r.bounded(in), sink)
	r.run.Skip = []string{r.fails("offset 0")}
	r.write(1, r.bounded(in), sink)
	r.fails("offset 1")
}

func TestAtLeastOnceNeedsNoCheckpointAndHoldsOneUpInAnOutage(t *testing.T) {
	r := fakeCluster(t)
	in, out := r.filled(1, "a"), r.Topic(1)
	passed := r.write(1, r.endless(in), kafka.AtLeastOnceSink(r.output(out), text))
	r.until("a is written", func() bool { return len(r.Values(out)) == 1 })

	outage := r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: out, Err: kerr.NotEnoughReplicas, Count: -1})
	r.ProduceValues(in, "b")
	r.until("b is sent", passed.has(2))
	completed := make(chan error, 1)
	go func() { completed <- r.attempt.Checkpoint(weirpb.Barrier_SETTLED) }()
	r.untilTrouble("1 records are waiting for Kafka")
	if len(completed) > 0 {
		t.Fatal("a checkpoint completed before Kafka had its records")
	}
	outage.Remove()
	r.check(<-completed)
	same(t, r.Values(out), "a", "b")
}

func TestAtLeastOnceCopiesWhatIsLent(t *testing.T) {
	r := anyCluster(t)
	var buffer []byte
	reusing := kafka.Format[string]{Encode: func(value string, record *kgo.Record) error {
		buffer = append(buffer[:0], value...)
		record.Value = buffer
		return nil
	}}
	out := r.Topic(1)
	r.write(1, r.bounded(r.filled(1, numbers(0, 100)...)), kafka.AtLeastOnceSink(r.output(out), reusing))
	r.finish()
	same(t, r.Values(out), numbers(0, 100)...)
}

func TestOutageAfterACheckpointOutlastsTheTransaction(t *testing.T) {
	r := fakeCluster(t)
	in, out := r.filled(1, numbers(0, 100)...), r.Topic(1)
	sink := kafka.Sink(r.output(out, kgo.TransactionTimeout(2*time.Second)), text)
	r.until("all is staged", r.write(1, r.endless(in), sink).has(100))
	r.Fake.ControlKey(kmsg.EndTxn.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		r.Fake.DropControl()
		r.Down()
		return nil, io.EOF, true
	})
	committed := make(chan error, 1)
	go func() { committed <- r.attempt.Checkpoint(weirpb.Barrier_SETTLED) }()
	r.untilTrouble("commit checkpoint")
	r.until("the broker has given the transaction up", func() bool { return r.Fake.PartitionInfo(out, 0).LastStableOffset > 0 })
	r.crash()
	if err := <-committed; err == nil {
		t.Fatal("the commit succeeded with no broker")
	}

	r.write(2, r.endless(in), sink)
	r.Up()
	r.checkpoint()
	same(t, r.Values(out), numbers(0, 100)...)
}
