package kafka_test

import (
	"encoding/binary"
	"hash/crc32"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/internal/kafkatest"
	"github.com/weirstream/weir/stream"
)

// emptyBatch is what Kafka's compaction leaves of a batch that it must keep, once all its records are gone.
func emptyBatch(first, end int64) []byte { return batchOf(first, end, 0, nil) }

// batchOf returns a record batch that covers the offsets from first up to end, and holds count encoded records.
func batchOf(first, end int64, count int, records []byte) []byte {
	batch := kmsg.RecordBatch{
		FirstOffset: first, Length: int32(49 + len(records)), Magic: 2, LastOffsetDelta: int32(end - first - 1), ProducerID: -1,
		NumRecords: int32(count), Records: records,
	}
	data := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(data[17:], crc32.Checksum(data[21:], crc32.MakeTable(crc32.Castagnoli)))
	return data
}

// serveFrom answers each fetch of a cluster's one partition from an offset on, as if the partition ended at end.
// A fetch before the end gets the batches. It counts the answers, and stops giving them once the count is negative.
func (r *rig) serveFrom(offset, end int64, batches []byte) *atomic.Int64 {
	var answers atomic.Int64
	control(r, kmsg.Fetch, func(request *kmsg.FetchRequest) kmsg.Response {
		if len(request.Topics) == 0 || request.Topics[0].Partitions[0].FetchOffset < offset || answers.Add(1) < 0 {
			return nil
		}
		answer := kmsg.NewFetchResponseTopicPartition()
		answer.HighWatermark, answer.LastStableOffset, answer.LogStartOffset = end, end, 0
		if request.Topics[0].Partitions[0].FetchOffset < end {
			answer.RecordBatches = batches
		}
		// A broker holds a fetch that it has nothing for. This holds up the whole fake cluster,
		// because kfake's SleepControl has a data race when two requests in a row sleep on one connection.
		time.Sleep(20 * time.Millisecond)
		response := request.ResponseKind().(*kmsg.FetchResponse)
		response.Topics = []kmsg.FetchResponseTopic{{Topic: request.Topics[0].Topic, TopicID: request.Topics[0].TopicID, Partitions: []kmsg.FetchResponseTopicPartition{answer}}}
		return response
	})
	return &answers
}

func TestLastOffsetsHoldNoRecord(t *testing.T) {
	t.Parallel()
	for name, left := range map[string][]byte{"an empty batch": emptyBatch(2, 5), "nothing": nil} {
		start := func(t *testing.T, versions *kversion.Versions) (*rig, kafka.Input) {
			t.Parallel()
			r := newRig(t, kafkatest.StartFake(t, kfake.MaxVersions(versions)))
			in := r.endless(r.filled(1, "10", "20"))
			in.Cluster.Options = []kgo.Opt{kgo.DisableFetchSessions()}
			r.misreportEnd(in.Topics[0], 5, always)
			r.serveFrom(2, 5, left)
			return r, in
		}
		for age, versions := range map[string]*kversion.Versions{"an old": kversion.V2_8_0(), "a new": kversion.Stable()} {
			t.Run(name+" ends a bounded source on "+age+" broker", func(t *testing.T) {
				r, in := start(t, versions)
				in.End = kafka.Latest()
				got := r.read(1, in)
				r.finish()
				same(t, got.all(), "10", "20")
			})
		}
		t.Run(name+" is no lag", func(t *testing.T) {
			r, in := start(t, kversion.Stable())
			r.readTimed(in, stream.IdleAfter(100*time.Millisecond))
			r.until("the gap counts as lag", func() bool { return r.lag() == 3 })
			r.until("the gap is known", func() bool { return r.lag() == 0 })
		})
	}
}

func TestSlowTieredStorageIsNoGap(t *testing.T) {
	r := fakeCluster(t)
	in := r.bounded(r.filled(1, "a", "b"))
	in.Cluster.Options = []kgo.Opt{kgo.DisableFetchSessions()}
	answers := r.serveFrom(0, 2, nil)
	var asked atomic.Int32
	control(r, kmsg.ListOffsets, func(request *kmsg.ListOffsetsRequest) kmsg.Response {
		const earliestLocal = -4
		if request.Topics[0].Partitions[0].Timestamp != earliestLocal {
			return nil
		}
		asked.Add(1)
		response := request.ResponseKind().(*kmsg.ListOffsetsResponse)
		response.Topics = []kmsg.ListOffsetsResponseTopic{{Topic: in.Topics[0], Partitions: []kmsg.ListOffsetsResponseTopicPartition{{Offset: 2}}}}
		return response
	})
	got := r.read(1, in)
	r.until("the source has twice suspected a gap", func() bool { return asked.Load() >= 2 })
	answers.Store(-1 << 40)
	r.finish()
	same(t, got.all(), "a", "b")
}

func TestFetchErrorsThatPassAreRetriedAndShown(t *testing.T) {
	t.Parallel()
	for _, answer := range []*kerr.Error{kerr.UnknownServerError, kerr.KafkaStorageError, kerr.UnknownTopicID} {
		t.Run(answer.Message, func(t *testing.T) {
			r := fakeCluster(t)
			topic := r.filled(2, numbers(0, 10)...)
			fault := r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: topic, Partitions: []int32{0}, Err: answer, Count: -1})
			got := r.read(1, r.bounded(topic))
			r.until("the other partition is read", got.has(5))
			r.untilTrouble(answer.Message)
			r.until("franz-go has given up hiding the error", func() bool { return fault.Hits() > 10 })
			fault.Remove()
			r.finish()
			same(t, got.all(), numbers(0, 10)...)
		})
	}
}
