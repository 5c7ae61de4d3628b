package kafka_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/internal/kafkatest"
	"github.com/weirstream/weir/stream"
)

func TestBoundedSourceReadsEveryTopicAndEnds(t *testing.T) {
	r := anyCluster(t)
	got := r.read(3, r.bounded(r.filled(5, numbers(0, 5000)...), r.filled(2, "a"), r.Topic(1)))
	r.finish()
	same(t, got.all(), append(numbers(0, 5000), "a")...)
}

func TestBoundedTopicEndsInATransactionMarker(t *testing.T) {
	r := anyCluster(t)
	committed, aborted := r.Topic(1), r.Topic(1)
	r.transaction(committed, "no")(kgo.TryAbort)
	r.transaction(committed, "a", "b")(kgo.TryCommit)
	r.transaction(aborted, "c")(kgo.TryCommit)
	r.transaction(aborted, "no")(kgo.TryAbort)
	got := r.read(1, r.bounded(committed, aborted))
	r.finish()
	same(t, got.all(), "a", "b", "c")
}

func TestEndIsFixedAtTheStartAndWaitsForOpenTransactions(t *testing.T) {
	r := anyCluster(t)
	topic := r.filled(1, "a")
	end := r.transaction(topic, "b")
	r.ProduceValues(topic, "c")
	r.until("a is read", r.read(2, r.bounded(topic)).has(1))
	r.checkpoint()
	r.crash()

	r.Grow(topic, 2)
	r.ProduceValues(topic, "later", "later")
	got := r.read(2, r.bounded(topic))
	end(kgo.TryCommit)
	r.finish()
	same(t, got.all(), "b", "c")
}

func TestLatestIsResolvedOnceAndSavedBeforeReading(t *testing.T) {
	r := anyCluster(t)
	topic := r.filled(2, "old", "old")
	in := r.endless(topic)
	in.Start = kafka.Latest()
	r.read(2, in)
	r.checkpoint()
	r.crash()

	r.Grow(topic, 3)
	r.ProduceValues(topic, "a", "b", "c")
	got := r.read(1, in)
	r.until("what came while the job was down is read", got.has(3))

	r.Grow(topic, 4)
	r.Produce(topic, &kgo.Record{Partition: 3, Value: []byte("d")})
	r.until("the new partition is found", got.has(4))
	same(t, got.all(), "a", "b", "c", "d")
}

func TestLatestDoesNotPassAnOpenTransaction(t *testing.T) {
	r := anyCluster(t)
	topic := r.filled(1, "old")
	end := r.transaction(topic, "a")
	in := r.endless(topic)
	in.Start = kafka.Latest()
	got := r.read(1, in)
	r.checkpoint()
	end(kgo.TryCommit)
	r.until("the transaction is read", got.has(1))
	same(t, got.all(), "a")
}

func TestStartAndEndAtATime(t *testing.T) {
	r := anyCluster(t)
	topic, zero := r.Topic(3), time.Now().Add(-time.Hour).Truncate(time.Second)
	minute := func(n int) time.Time { return zero.Add(time.Duration(n) * time.Minute) }
	for partition, minutes := range [][]int{{0, 1, 2, 3, 4, 5}, {0, 1}, {3}} {
		for _, n := range minutes {
			r.Produce(topic, &kgo.Record{Partition: int32(partition), Timestamp: minute(n), Value: fmt.Appendf(nil, "%d@%d", partition, n)})
		}
	}
	in := r.bounded(topic)
	in.Start, in.End = kafka.At(minute(2)), kafka.At(minute(4))
	got := r.read(2, in)
	r.finish()
	same(t, got.all(), "0@2", "0@3", "2@3")
}

func TestGroupGetsCheckpointedOffsetsAndCanBeStartedFrom(t *testing.T) {
	r := anyCluster(t)
	topic := r.filled(2, numbers(0, 10)...)
	in := r.bounded(topic)
	in.Group = kafkatest.Name()
	in.Start = kafka.Committed(in.Group)
	got := r.read(2, in)
	r.finish()
	same(t, got.all(), numbers(0, 10)...)

	r.Grow(topic, 3)
	r.ProduceValues(topic, "a", "b", "c")
	next := newRig(t, r.Cluster)
	got = next.read(1, in)
	next.finish()
	same(t, got.all(), "a", "b", "c")
}

func TestRestoreAtAnotherParallelismReadsEachRecordOnce(t *testing.T) {
	r := anyCluster(t)
	topic := r.Topic(5)
	for round, parallelism := range []int{1, 3, 7, 2} {
		values := numbers(100*round, 100*round+100)
		r.ProduceValues(topic, values...)
		got := r.read(parallelism, r.endless(topic))
		r.until("the round is read", got.has(100))
		r.checkpoint()
		r.crash()
		same(t, got.all(), values...)
	}
}

func TestCheckpointRightAfterARestoreHasEverySplit(t *testing.T) {
	r := anyCluster(t)
	topic := r.filled(3, "a", "b", "c")
	r.readAndCrash(topic, 3)
	r.read(5, r.endless(topic))
	r.checkpoint()
	r.crash()
	r.ProduceValues(topic, "d", "e", "f")
	got := r.read(1, r.endless(topic))
	r.until("the new records are read", got.has(3))
	same(t, got.all(), "d", "e", "f")
}

func TestUpgradeChangesTopicsAndDropsTheEnd(t *testing.T) {
	r := anyCluster(t)
	kept, dropped, added := r.filled(1, "a"), r.filled(1, "b"), r.filled(1, "c")
	end := r.transaction(dropped, "holds the job open")
	r.until("both are read", r.read(1, r.bounded(kept, dropped)).has(2))
	r.checkpoint()
	r.crash()
	end(kgo.TryCommit)

	r.ProduceValues(kept, "d")
	got := r.read(1, r.endless(kept, added))
	r.until("the rest is read", got.has(2))
	r.checkpoint()
	same(t, got.all(), "c", "d")
}

func TestUndecodableRecordFailsTheJobUntilItIsSkipped(t *testing.T) {
	r := anyCluster(t)
	topic := r.filled(2, "0", "1", "2", "{", "4", "5")
	got := &seen[int]{}
	job := func(job *stream.Job) {
		stream.Read(job, "in", kafka.Source(r.bounded(topic), kafka.JSON[int]())).Write("out", got.sink)
	}
	r.start(1, job)
	position := "topic " + topic + " partition 1 offset 1"
	same(t, []string{r.fails(position, "unexpected end of JSON")}, position)

	r.run.Skip, got = []string{position}, &seen[int]{}
	r.start(1, job)
	r.finish()
	same(t, got.all(), 0, 1, 2, 4, 5)
}

func TestUndecodableRecordsGoToTheirStream(t *testing.T) {
	r := anyCluster(t)
	topic := r.filled(1, "0", "x", "2", "y")
	got, dead := &seen[int]{}, &seen[stream.Reject]{}
	r.start(1, func(job *stream.Job) {
		rejects := stream.NewSide[stream.Reject](job)
		stream.Read(job, "in", kafka.Source(r.bounded(topic), kafka.JSON[int]()), stream.RejectsTo(rejects)).Write("out", got.sink)
		rejects.Stream().Write("dead", dead.sink)
	})
	r.finish()
	same(t, got.all(), 0, 2)
	var found []string
	for _, reject := range dead.all() {
		found = append(found, strings.TrimPrefix(reject.Position, "topic "+topic)+" "+string(reject.Data))
	}
	same(t, found, " partition 0 offset 1 x", " partition 0 offset 3 y")
}

func TestFailureFurtherOnNamesTheRecord(t *testing.T) {
	r := anyCluster(t)
	topic := r.filled(1, "a", "b", "c")
	r.write(1, r.bounded(topic), func(*stream.Subtask) func(string) error {
		return func(value string) error {
			if value == "b" {
				return fmt.Errorf("no %s", value)
			}
			return nil
		}
	})
	r.fails("topic "+topic+" partition 0 offset 1", "no b")
}

func TestLagCountsWhatIsUnread(t *testing.T) {
	r := anyCluster(t)
	topic := r.filled(2, "a", "b")
	end := r.transaction(topic, "c", "d", "e")
	r.read(2, r.endless(topic))
	r.until("the lag is 3", func() bool { return r.lag() == 3 })
	end(kgo.TryCommit)
	r.until("the lag is 0", func() bool { return r.lag() == 0 })
}
