package kafka_test

import (
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/internal/kafkatest"
	"github.com/weirstream/weir/stream"
)

func (r *rig) deleteBefore(topic string, partition int32, offset int64) {
	r.Helper()
	request := kmsg.NewPtrDeleteRecordsRequest()
	request.Topics = []kmsg.DeleteRecordsRequestTopic{{Topic: topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: partition, Offset: offset}}}}
	r.check(kerr.ErrorForCode(kafkatest.Ask[*kmsg.DeleteRecordsResponse](r.Cluster, request).Topics[0].Partitions[0].ErrorCode))
}

// readAndCrash leaves a checkpoint that is after the topic's n records.
func (r *rig) readAndCrash(topic string, n int) {
	r.Helper()
	r.until("the topic is read", r.read(2, r.endless(topic)).has(n))
	r.checkpoint()
	r.crash()
}

func TestDeletedOffsetFailsTheJobUntilItIsSkipped(t *testing.T) {
	r := anyCluster(t)
	topic := r.filled(2, "a", "b")
	lose := func(before int64) {
		r.ProduceValues(topic, "lost", "lost", "c", "d")
		r.deleteBefore(topic, 0, before)
		r.deleteBefore(topic, 1, before)
	}
	r.readAndCrash(topic, 2)
	lose(2)
	r.read(2, r.endless(topic))
	r.run.Skip = []string{r.fails("offset 1: the records before offset 2 were deleted")}

	got := r.read(2, r.endless(topic))
	r.until("the rest is read", got.has(2))
	r.checkpoint()
	r.crash()
	same(t, got.all(), "c", "d")

	// The skip was for that loss, and is no licence for the next.
	lose(4)
	r.read(2, r.endless(topic))
	r.fails("offset 3: the records before offset 4 were deleted")
}

func TestLossIsNoRejectForAStreamToSwallow(t *testing.T) {
	r := anyCluster(t)
	topic := r.filled(1, "a")
	r.readAndCrash(topic, 1)
	r.ProduceValues(topic, "lost", "b")
	r.deleteBefore(topic, 0, 2)
	r.start(1, func(job *stream.Job) {
		rejects := stream.NewSide[stream.Reject](job)
		stream.Read(job, "in", kafka.Source(r.endless(topic), text), stream.RejectsTo(rejects)).Write("out", new(seen[string]).sink)
		rejects.Stream().Write("dead", new(seen[stream.Reject]).sink)
	})
	r.fails("were deleted")
}

func TestGroupOffsetOlderThanTheLogFailsTheJob(t *testing.T) {
	r := anyCluster(t)
	topic := r.filled(1, "a")
	in := r.bounded(topic)
	in.Group = kafkatest.Name()
	// Starting from the group waits for its coordinator. A new cluster takes longer to make one than the job's last commit waits.
	in.Start = kafka.Committed(in.Group)
	r.read(1, in)
	r.finish()
	r.ProduceValues(topic, "lost", "b")
	r.deleteBefore(topic, 0, 2)

	next := newRig(t, r.Cluster)
	next.read(1, in)
	next.fails("were deleted")
}

func TestOffsetDeletedJustAfterItWasChecked(t *testing.T) {
	r := fakeCluster(t)
	topic := r.filled(1, "lost", "b")
	// The source has listed its splits once the first checkpoint is complete, but can get no further.
	held := r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.NotLeaderForPartition, Count: -1})
	got := r.read(1, r.endless(topic))
	r.checkpoint()
	r.deleteBefore(topic, 0, 1)
	held.Remove()
	r.fails("offset 0 is no longer in the log")
	same(t, got.all())
}

func TestNewPartitionLosesRecordsAsItIsFound(t *testing.T) {
	r := fakeCluster(t)
	topic := r.filled(1, "a")
	got := r.read(1, r.endless(topic))
	r.until("partition 0 is read", got.has(1))

	// The source's own question for the new partition's start is answered late, with what was true when it asked.
	var deleted atomic.Bool
	r.Fake.ControlKey(kmsg.ListOffsets.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		asked := request.(*kmsg.ListOffsetsRequest)
		if asked.IsolationLevel != 0 || asked.Topics[0].Partitions[0].Timestamp != -2 {
			return nil, nil, false
		}
		r.Fake.KeepControl()
		answer := kmsg.ListOffsetsResponseTopicPartition{Partition: 1}
		if !deleted.Load() {
			answer.ErrorCode = kerr.OffsetNotAvailable.Code
		}
		response := request.ResponseKind().(*kmsg.ListOffsetsResponse)
		response.Topics = []kmsg.ListOffsetsResponseTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsResponseTopicPartition{answer}}}
		return response, nil, true
	})
	r.Grow(topic, 2)
	r.Produce(topic, &kgo.Record{Partition: 1, Value: []byte("lost")}, &kgo.Record{Partition: 1, Value: []byte("b")})
	r.deleteBefore(topic, 1, 1)
	deleted.Store(true)
	r.fails("partition 1 offset 0 is no longer in the log")
	same(t, got.all(), "a")
}

func TestTopicMadeAnewWhileTheJobIsDown(t *testing.T) {
	r := fakeCluster(t)
	topic := r.filled(2, "a", "b")
	r.readAndCrash(topic, 2)
	r.Delete(topic)
	r.Create(topic, 1)
	r.ProduceValues(topic, "c", "d", "e")
	got := r.read(2, r.endless(topic))
	r.run.Skip = []string{r.fails("deleted and made anew")}
	same(t, got.all())

	got = r.read(2, r.endless(topic))
	r.until("the new topic is read", got.has(3))
	r.checkpoint()
	same(t, got.all(), "c", "d", "e")
}

func TestTopicMadeAnewWhileTheJobRuns(t *testing.T) {
	r := fakeCluster(t)
	topic := r.filled(1, "a")
	in := r.endless(topic)
	in.Discover = patience
	got := r.read(1, in)
	r.until("the topic is read", got.has(1))
	r.Delete(topic)
	r.Create(topic, 1)
	r.ProduceValues(topic, "b", "c", "d")
	r.fails(topic, "made anew")
	same(t, got.all(), "a")
}

func TestTruncatedPartitionFailsTheJobUntilItIsSkipped(t *testing.T) {
	r := fakeCluster(t)
	topic := r.filled(1, "a", "b", "c")
	r.readAndCrash(topic, 3)
	// As after an unclean election: the new leader had only the first record.
	r.Fake.ControlKey(kmsg.OffsetForLeaderEpoch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.Fake.KeepControl()
		response := request.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
		response.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{{Topic: topic, Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{{EndOffset: 1}}}}
		return response, nil, true
	})
	r.read(1, r.endless(topic))
	r.run.Skip = []string{r.fails("truncated to offset 1")}

	got := r.read(1, r.endless(topic))
	r.until("what follows the truncation is read", got.has(2))
	same(t, got.all(), "b", "c")
}

// replaceLog has a topic's one partition hold other records, in the same epoch. Each has its number as its timestamp.
func (r *rig) replaceLog(values ...int) {
	var records []byte
	for i, value := range values {
		record := kmsg.Record{TimestampDelta64: int64(value), OffsetDelta: int32(i), Value: []byte(strconv.Itoa(value))}
		record.Length = int32(len(record.AppendTo(nil)) - 1)
		records = record.AppendTo(records)
	}
	r.serveFrom(0, int64(len(values)), batchOf(0, int64(len(values)), len(values), records))
}

func TestLogIsTruncatedInTheSameEpoch(t *testing.T) {
	t.Parallel()
	start := func(t *testing.T) (*rig, kafka.Input, *seen[string]) {
		r := fakeCluster(t)
		topic := r.Topic(1)
		for _, value := range []int{1, 2, 3} {
			r.Produce(topic, &kgo.Record{Value: []byte(strconv.Itoa(value)), Timestamp: time.UnixMilli(int64(value))})
		}
		in := r.endless(topic)
		in.Cluster.Options = []kgo.Opt{kgo.DisableFetchSessions()}
		got := r.read(1, in)
		r.until("the topic is read", got.has(3))
		r.checkpoint()
		return r, in, got
	}
	t.Run("while the job is down", func(t *testing.T) {
		r, in, _ := start(t)
		r.crash()
		r.replaceLog(1, 2, 4, 5)
		got := r.read(1, in)
		r.run.Skip = []string{r.fails("truncated to offset 2")}
		same(t, got.all())
		got = r.read(1, in)
		r.until("what follows the truncation is read", got.has(2))
		same(t, got.all(), "4", "5")
	})
	t.Run("while the job runs", func(t *testing.T) {
		r, _, got := start(t)
		r.Down()
		r.untilTrouble("reach Kafka")
		r.replaceLog(1, 2, 4, 5)
		r.Up()
		r.fails("offset 2 holds another record", "truncated")
		same(t, got.all(), "1", "2", "3")
	})
}

func TestJobThatChangesARecordsBytesSeesNoTruncation(t *testing.T) {
	r := anyCluster(t)
	topic := r.filled(1, "a")
	got := &seen[string]{}
	erasing := kafka.Format[string]{Decode: func(r *kgo.Record) (string, error) {
		defer clear(r.Value)
		return string(r.Value), nil
	}}
	for i, next := range []string{"b", "c"} {
		r.start(1, func(job *stream.Job) {
			stream.Read(job, "in", kafka.Source(r.endless(topic), erasing)).Write("out", got.sink)
		})
		r.until("the record is read", got.has(i+1))
		r.checkpoint()
		r.crash()
		r.ProduceValues(topic, next)
	}
	same(t, got.all(), "a", "b")
}

func TestSourceOutlastsAnOutageAndNewLeaders(t *testing.T) {
	r := fakeCluster(t)
	topic := r.filled(4, numbers(0, 100)...)
	got := r.read(2, r.endless(topic))
	r.until("the first half is read", got.has(100))
	r.Down()
	r.untilTrouble("reach Kafka")
	r.checkpoint()
	r.Fake.ShufflePartitionLeaders()
	r.Up()
	r.ProduceValues(topic, numbers(100, 200)...)
	r.until("the second half is read", got.has(200))
	same(t, got.all(), numbers(0, 200)...)
}

func TestCompactedTopicWithGaps(t *testing.T) {
	r := fakeCluster(t)
	topic := r.Topic(1, "cleanup.policy=compact")
	for _, pair := range []string{"x1", "y1", "x2", "y2", "z1"} {
		r.Produce(topic, &kgo.Record{Key: []byte(pair[:1]), Value: []byte(pair)})
	}
	r.Fake.Compact()
	got := r.read(1, r.bounded(topic))
	r.finish()
	same(t, got.all(), "x2", "y2", "z1")
}
