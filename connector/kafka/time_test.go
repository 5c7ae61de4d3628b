package kafka_test

import (
	"crypto/rand"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/stream"
)

// readTimed reads values that are times, in seconds.
func (r *rig) readTimed(in kafka.Input, options ...stream.TimeOption) *seen[int64] {
	got := &seen[int64]{}
	r.start(1, func(job *stream.Job) {
		stream.Read(job, "in", kafka.Source(in, kafka.JSON[int64]())).
			WithEventTime(func(s int64) time.Time { return time.Unix(s, 0) }, options...).Write("out", got.sink)
	})
	return got
}

func (r *rig) produceTime(topic string, partition int32, seconds int) {
	r.Helper()
	r.Produce(topic, &kgo.Record{Partition: partition, Value: []byte(strconv.Itoa(seconds))})
}

func (r *rig) watermark() int64 {
	for _, task := range r.attempt.Stats().GetTasks() {
		return task.GetWatermarkMicros() / 1e6
	}
	return 0
}

func (r *rig) untilWatermark(seconds int64) {
	r.Helper()
	r.until("the watermark is "+strconv.FormatInt(seconds, 10), func() bool { return r.watermark() == seconds })
}

// staysAt checks the watermark over several reports of statistics, which take far longer than the tests' idle time.
func (r *rig) staysAt(seconds int64) {
	r.Helper()
	for range 3 {
		last := r.attempt.Stats()
		r.until("the next statistics", func() bool { return r.attempt.Stats() != last })
		if got := r.watermark(); got != seconds {
			r.Fatalf("the watermark is %d, and should have stayed at %d", got, seconds)
		}
	}
}

func TestOnlyAPartitionAtItsEndIsIdle(t *testing.T) {
	r := anyCluster(t)
	topic := r.Topic(3)
	r.produceTime(topic, 0, 10)
	end := r.transaction(topic, "20")
	r.produceTime(topic, 1, 100)
	r.readTimed(r.endless(topic), stream.IdleAfter(100*time.Millisecond))
	// Partition 2 is empty, and so idle. Partition 0 has a record that cannot be read yet.
	r.untilWatermark(10)
	r.staysAt(10)
	end(kgo.TryCommit)
	next := 100
	r.until("time goes on without partition 0", func() bool {
		next++
		r.produceTime(topic, 1, next)
		return r.watermark() >= 100
	})
}

func TestPartitionWhoseBrokerIsSilentIsNotIdle(t *testing.T) {
	r := fakeCluster(t)
	topic := r.Topic(2)
	r.produceTime(topic, 0, 10)
	r.produceTime(topic, 1, 10)
	got := r.readTimed(r.endless(topic), stream.IdleAfter(100*time.Millisecond))
	r.untilWatermark(10)
	r.staysAt(10)

	r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ListOffsets}, Topic: topic, Partitions: []int32{0}, Err: kerr.LeaderNotAvailable, Count: -1})
	r.untilTrouble("partition 0")
	r.produceTime(topic, 1, 100)
	r.until("the other partition is read", got.has(3))
	r.staysAt(10)
}

func TestBacklogBehindABlockedSinkIsNotIdle(t *testing.T) {
	r := anyCluster(t)
	topic := r.Topic(2)
	for seconds := 1; seconds <= 40; seconds++ {
		r.produceTime(topic, int32(seconds%2), seconds)
	}
	in := r.endless(topic)
	in.Cluster.Options = []kgo.Opt{kgo.FetchMaxPartitionBytes(100)}
	got, late := &seen[int64]{}, &seen[int64]{}
	r.start(1, func(job *stream.Job) {
		times := stream.Read(job, "in", kafka.Source(in, kafka.JSON[int64]())).
			WithEventTime(func(s int64) time.Time { return time.Unix(s, 0) }, stream.IdleAfter(200*time.Millisecond))
		times.Write("slow", func(*stream.Subtask) func(int64) error {
			return func(seconds int64) error {
				if seconds == 10 {
					time.Sleep(time.Second)
				}
				return nil
			}
		})
		keyed := stream.KeyBy(times, func(int64) bool { return true })
		stream.Process(keyed, "check", func(s *stream.Scope[bool], emit func(int64)) func(int64) error {
			note := late.sink(nil)
			return func(seconds int64) error {
				emit(seconds)
				if s.Time().Before(s.Watermark()) {
					return note(seconds)
				}
				return nil
			}
		}).Write("out", got.sink)
	})
	r.until("the backlog is read", got.has(40))
	same(t, late.all())
}

func TestStuckPartitionStallsNoOther(t *testing.T) {
	r := anyCluster(t)
	topic := r.Topic(2)
	// Each record is a batch, and each batch a fetch.
	const n = 30
	for range n {
		for partition := range int32(2) {
			r.Produce(topic, &kgo.Record{Partition: partition, Value: []byte(rand.Text())})
		}
	}
	in := r.bounded(topic)
	in.Cluster.Options = []kgo.Opt{kgo.FetchMaxPartitionBytes(100)}
	got, release := &seen[int64]{}, make(chan struct{})
	format := kafka.Format[int64]{Decode: func(record *kgo.Record) (int64, error) {
		if record.Partition == 0 {
			select {
			case <-release:
			case <-t.Context().Done():
			}
		}
		return int64(record.Partition)*n + record.Offset, nil
	}}
	r.start(1, func(job *stream.Job) { stream.Read(job, "in", kafka.Source(in, format)).Write("out", got.sink) })
	r.until("partition 1 is read", got.has(n))
	close(release)
	r.finish()
	for i, id := range got.all() {
		if id != int64(i+n)%(2*n) {
			t.Fatalf("got %v", got.all())
		}
	}
	if len(got.all()) != 2*n {
		t.Fatalf("got %v", got.all())
	}
}

func TestTimeWaitsForANewPartition(t *testing.T) {
	r := fakeCluster(t)
	topic := r.Topic(1)
	r.produceTime(topic, 0, 10)
	in := r.endless(topic)
	in.Discover = time.Hour
	got := r.readTimed(in)
	r.untilWatermark(10)
	r.Grow(topic, 2)
	r.produceTime(topic, 1, 11)
	r.produceTime(topic, 0, 100)
	r.until("the watermark moves", func() bool { return r.watermark() > 10 })
	r.staysAt(11)
	same(t, got.all(), 10, 11, 100)
}
