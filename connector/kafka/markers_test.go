package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/internal/kafkatest"
	"github.com/weirstream/weir/stream"
)

const defaultMarkers = "weir-markers"

// control has a fake cluster pass each request of a kind to answer. If that returns nil, the cluster answers as usual.
func control[R kmsg.Request](r *rig, kind kmsg.Key, answer func(R) kmsg.Response) {
	r.Fake.ControlKey(kind.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.Fake.KeepControl()
		response := answer(request.(R))
		return response, nil, response != nil
	})
}

// misreportEnd has the leader of a topic's one partition give an offset as its end, whenever it is asked in a way that lies allows.
func (r *rig) misreportEnd(topic string, end int64, lies func(kmsg.ListOffsetsRequestTopicPartition) bool) {
	control(r, kmsg.ListOffsets, func(request *kmsg.ListOffsetsRequest) kmsg.Response {
		if asked := request.Topics[0]; asked.Topic != topic || asked.Partitions[0].Timestamp != -1 || !lies(asked.Partitions[0]) {
			return nil
		}
		response := request.ResponseKind().(*kmsg.ListOffsetsResponse)
		response.Topics = []kmsg.ListOffsetsResponseTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsResponseTopicPartition{{Offset: end}}}}
		return response
	})
}

func always(kmsg.ListOffsetsRequestTopicPartition) bool { return true }

func TestEndTxnThatArrivesDuringTheNextBatch(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.StartFake(t, kfake.MaxVersions(kversion.V3_7_0())))
	in, out := r.filled(1, numbers(0, 10)...), r.Topic(1)
	passed := r.write(1, r.endless(in), kafka.Sink(r.output(out), text))
	r.until("the first batch is staged", passed.has(10))

	// The first EndTxn stays in the network, and its connection breaks.
	delayed := make(chan *kmsg.EndTxnRequest, 1)
	r.Fake.ControlKey(kmsg.EndTxn.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		delayed <- request.(*kmsg.EndTxnRequest)
		return nil, io.EOF, true
	})
	r.checkpoint()

	// It arrives when the next batch's records are written, and their marker is not.
	network := r.Client()
	control(r, kmsg.Produce, func(request *kmsg.ProduceRequest) kmsg.Response {
		if request.Topics[0].Topic == defaultMarkers && request.TransactionID != nil && len(delayed) > 0 {
			r.Fake.SleepControl(func() {
				if _, err := network.Request(t.Context(), <-delayed); err != nil {
					t.Error(err)
				}
			})
		}
		return nil
	})
	r.ProduceValues(in, numbers(10, 42)...)
	r.until("the second batch is staged", passed.has(42))
	r.checkpoint()
	if len(delayed) > 0 {
		t.Fatal("the request never arrived")
	}
	same(t, r.Values(out), numbers(0, 42)...)
}

// A deposed leader gives an end that is too early, whatever the question. After compaction, the last offset may hold no record.
func TestMarkerIsFoundWhereverTheMarkersAreSaidToEnd(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]int64{"deposed leader": 0, "no record at the end": 100} {
		t.Run(name, func(t *testing.T) {
			r := fakeCluster(t)
			in, out := r.filled(1, "a", "b"), r.Topic(1)
			r.until("all is staged", r.write(1, r.endless(in), kafka.Sink(r.output(out), text)).has(2))
			r.checkpoint()
			r.misreportEnd(defaultMarkers, end, always)
			r.write(1, r.bounded(in), kafka.Sink(r.output(out), text))
			r.finish()
			same(t, r.Values(out), "a", "b")
		})
	}
}

func (r *rig) setting(topic, name string) string {
	r.Helper()
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{name}}}
	for _, config := range kafkatest.Ask[*kmsg.DescribeConfigsResponse](r.Cluster, request).Resources[0].Configs {
		if config.Name == name {
			return *config.Value
		}
	}
	return ""
}

func TestMarkersAreAsDurableAsTheOutput(t *testing.T) {
	const minInSync = "min.insync.replicas"
	r := fakeCluster(t)
	in := r.filled(1, "a")
	write := func(markers string) *rig {
		next, out := newRig(t, r.Cluster), r.output(r.Topic(1, minInSync+"=2"))
		out.Markers = markers
		next.write(1, r.bounded(in), kafka.Sink(out, text))
		return next
	}
	for _, markers := range []string{kafkatest.Name(), r.Topic(1, "cleanup.policy=compact", minInSync+"=1")} {
		write(markers).finish()
		same(t, []string{r.setting(markers, minInSync)}, "2")
	}

	locked := r.Topic(1, "cleanup.policy=compact", minInSync+"=1")
	r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.IncrementalAlterConfigs}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	write(locked).fails(locked, "less durable", minInSync+"=2")

	single := kmsg.NewPtrCreateTopicsRequest()
	single.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: "single", NumPartitions: 1, ReplicationFactor: 1,
		Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "cleanup.policy", Value: new("compact")}}}}
	kafkatest.Ask[*kmsg.CreateTopicsResponse](r.Cluster, single)
	write("single").fails("replication factor of 1", "output has 3")
}

func TestMarkersTopicIsMadeWithoutTheSettingsThatAreRefused(t *testing.T) {
	t.Parallel()
	for _, setting := range []string{"segment.bytes", "min.insync.replicas", "cleanup.policy"} {
		t.Run(setting, func(t *testing.T) {
			r := fakeCluster(t)
			in, out := r.filled(1, "a"), r.Topic(1)
			reason := "You can't set " + setting
			control(r, kmsg.CreateTopics, func(request *kmsg.CreateTopicsRequest) kmsg.Response {
				if !slices.ContainsFunc(request.Topics[0].Configs, func(c kmsg.CreateTopicsRequestTopicConfig) bool { return c.Name == setting }) {
					return nil
				}
				response := request.ResponseKind().(*kmsg.CreateTopicsResponse)
				response.Topics = []kmsg.CreateTopicsResponseTopic{{Topic: defaultMarkers, ErrorCode: kerr.PolicyViolation.Code, ErrorMessage: &reason}}
				return response
			})
			r.write(1, r.bounded(in), kafka.Sink(r.output(out), text))
			if setting == "cleanup.policy" {
				r.fails("POLICY_VIOLATION", reason)
				return
			}
			r.finish()
			same(t, r.Values(out), "a")
		})
	}
}

func TestLostMarkersAreReportedBeforeOutputIsRepeated(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*rig, *kafka.Output){
		"deleted": func(r *rig, out *kafka.Output) { r.Delete(out.Markers) },
		"renamed": func(_ *rig, out *kafka.Output) { out.Markers = kafkatest.Name() },
	} {
		t.Run(name, func(t *testing.T) {
			r := fakeCluster(t)
			in, out := r.filled(1, "a"), r.output(r.Topic(1))
			out.Markers = kafkatest.Name()
			r.until("a is staged", r.write(1, r.endless(in), kafka.Sink(out, text)).has(1))
			r.checkpoint()
			r.crash()
			lose(r, &out)
			r.write(1, r.bounded(in), kafka.Sink(out, text))
			r.run.Skip = []string{r.fails(out.Markers, "twice")}
			same(t, r.Values(out.Topic), "a")

			r.write(1, r.bounded(in), kafka.Sink(out, text))
			r.finish()
			same(t, r.Values(out.Topic), "a", "a")
		})
	}
}

// firstRecord is what the first release staged.
type firstRecord struct {
	Key, Value []byte
	Headers    []kafka.Header
	Time       int64
}

// firstSink stages as the first release did. It writes only its first batch, with that release's marker and
// franz-go's own transactions, and then acts as if Kafka were away.
func (r *rig) firstSink(out kafka.Output, written *atomic.Bool) stream.Sink[string] {
	write := func(ctx context.Context, m stream.Marker, records []firstRecord) error {
		if written.Load() {
			return stream.Retryable(errors.New("no broker"))
		}
		id := fmt.Sprintf("%s.%s.%s.%s.%d", out.Markers, out.Topic, m.Run, m.Sink, m.Subtask)
		produced := []*kgo.Record{{Topic: out.Markers, Key: []byte(id), Value: fmt.Appendf(nil, `{"version":1,"checkpoint":%d,"chunk":%d}`, m.Checkpoint, m.Chunk)}}
		for _, record := range records {
			produced = append(produced, &kgo.Record{Topic: out.Topic, Value: record.Value})
		}
		client := r.Client(kgo.TransactionalID(id))
		err := errors.Join(client.BeginTransaction(), client.ProduceSync(ctx, produced...).FirstErr(), client.EndTransaction(ctx, kgo.TryCommit))
		written.Store(true)
		return err
	}
	return func(s *stream.Subtask) func(string) error {
		stage := stream.Staged(func(*stream.Subtask) stream.BatchWriter[firstRecord] { return write })(s)
		return func(value string) error {
			return stage(firstRecord{Value: []byte(value), Headers: []kafka.Header{{Key: "from", Value: []byte("first")}}, Time: -1})
		}
	}
}

func TestCheckpointAndMarkerOfTheFirstRelease(t *testing.T) {
	r := anyCluster(t)
	// The first release ended a batch at 100,000 records, so one batch is written and one waits.
	const inFirstBatch, all = 100_000, 100_010
	in, out := r.filled(1, numbers(0, all)...), r.output(r.Topic(2))
	out.Markers = r.Topic(2, "cleanup.policy=compact")
	var written atomic.Bool
	r.until("all is staged", r.write(1, r.endless(in), r.firstSink(out, &written)).has(all))
	attempt, ended := r.attempt, make(chan error)
	go func() { ended <- attempt.Checkpoint(weirpb.Barrier_SETTLED) }()
	r.untilTrouble("no broker")
	r.crash()
	if <-ended == nil {
		t.Fatal("the second batch was written")
	}
	r.holds(out.Topic, numbers(0, inFirstBatch)...)

	began := time.Now().Truncate(time.Millisecond)
	r.write(2, r.bounded(in), kafka.Sink(out, text))
	r.finish()
	r.holds(out.Topic, numbers(0, all)...)
	for _, record := range r.Read(out.Topic) {
		if string(record.Value) == "100005" && (record.Timestamp.Before(began) || len(record.Headers) != 1 || record.Key != nil) {
			t.Fatalf("the record was written as %+v", record)
		}
	}
}
