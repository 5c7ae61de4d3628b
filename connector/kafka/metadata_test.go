package kafka_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/internal/kafkatest"
)

func TestNewTopicsThatOnlyOneBrokerKnows(t *testing.T) {
	eachSink(t, func(t *testing.T, sink textSink) {
		r := fakeCluster(t)
		in, out := r.filled(3, numbers(0, 9)...), r.Topic(3)
		r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Nodes: []int32{0, 1}, Err: kerr.UnknownTopicOrPartition, Count: -1})
		r.write(1, r.bounded(in), sink(r.output(out), text))
		r.finish()
		same(t, newRig(t, r.Cluster).Values(out), numbers(0, 9)...)
	})
}

func TestTopicThatNoBrokerHasHeardOfYet(t *testing.T) {
	r := fakeCluster(t)
	in := r.filled(1, "a")
	r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: in, Err: kerr.UnknownTopicOrPartition, Count: 8})
	got := r.read(1, r.bounded(in))
	r.finish()
	same(t, got.all(), "a")
}

// fallBehind has all brokers but the last go on describing a topic as it is now.
func (r *rig) fallBehind(topic string) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	old := kafkatest.Ask[*kmsg.MetadataResponse](r.Cluster, request)
	control(r, kmsg.Metadata, func(request *kmsg.MetadataRequest) kmsg.Response {
		if r.Fake.CurrentNode() == 2 || len(request.Topics) != 1 || request.Topics[0].Topic == nil || *request.Topics[0].Topic != topic {
			return nil
		}
		response := *old
		response.Version = request.Version
		return &response
	})
}

func TestNewPartitionThatOnlyOneBrokerKnows(t *testing.T) {
	r := fakeCluster(t)
	topic := r.filled(1, "a")
	r.fallBehind(topic)
	grow := kmsg.NewPtrCreatePartitionsRequest()
	grow.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: topic, Count: 2}}
	kafkatest.Ask[*kmsg.CreatePartitionsResponse](r.Cluster, grow)
	r.check(r.Client(kgo.SeedBrokers(r.Brokers[2])).ProduceSync(t.Context(), &kgo.Record{Topic: topic, Partition: 1, Value: []byte("b")}).FirstErr())
	got := r.read(1, r.bounded(topic))
	r.finish()
	same(t, got.all(), "a", "b")
}

func TestEndIsNotTakenFromADeposedLeader(t *testing.T) {
	r := fakeCluster(t)
	topic := r.filled(1, "a", "b", "c")
	r.fallBehind(topic)
	r.check(r.Fake.MoveTopicPartition(topic, 0, (r.Fake.LeaderFor(topic, 0)+1)%3))
	epoch := r.Fake.PartitionInfo(topic, 0).Epoch
	// A leader can tell that it was deposed only from a question that names a later epoch.
	r.misreportEnd(topic, 1, func(asked kmsg.ListOffsetsRequestTopicPartition) bool { return asked.CurrentLeaderEpoch < epoch })
	got := r.read(1, r.bounded(topic))
	r.finish()
	same(t, got.all(), "a", "b", "c")
}

func TestTopicWithNoIDIsMadeAnew(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.StartFake(t, kfake.MaxVersions(kversion.V2_7_0())))
	topic := r.filled(1, "a", "b")
	r.readAndCrash(topic, 2)
	r.Delete(topic)
	r.Create(topic, 1)
	r.ProduceValues(topic, "c", "d", "e")
	got := r.read(1, r.endless(topic))
	r.run.Skip = []string{r.fails("deleted and made anew")}
	same(t, got.all())

	in := r.endless(topic)
	in.End = kafka.Latest()
	got = r.read(1, in)
	r.finish()
	same(t, got.all(), "c", "d", "e")
}
