package kafka_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/internal/jobtest"
	"github.com/weirstream/weir/internal/kafkatest"
	"github.com/weirstream/weir/stream"
)

func TestSettingsAreCheckedAtPlanning(t *testing.T) {
	type settings struct {
		kafka.Input
		out    kafka.Output
		format kafka.Format[string]
	}
	option := func(o kgo.Opt) func(*settings) { return func(s *settings) { s.Cluster.Options = []kgo.Opt{o} } }
	brokers := kafkatest.StartFake(t).Brokers
	for phrase, spoil := range map[string]func(*settings){
		"Cluster.Brokers is empty":    func(s *settings) { s.Cluster.Brokers = []string{""} },
		"Cluster.Brokers holds a URL": func(s *settings) { s.Cluster.Brokers = []string{"kafka://" + brokers[0]} },
		"Cluster.Brokers or":          func(s *settings) { s.Cluster.Brokers = []string{"127.0.0.1:port"} },
		"Certificate and Key":         func(s *settings) { s.Cluster.TLS = &kafka.TLS{Key: "key"} },
		"SASL.Mechanism":              func(s *settings) { s.Cluster.SASL = &kafka.SASL{User: "u", Password: "p"} },
		"SASL.Password":               func(s *settings) { s.out.Cluster.SASL = &kafka.SASL{Mechanism: kafka.Plain, User: "u"} },
		"Input.Topics is empty":       func(s *settings) { s.Topics = nil },
		`Input.Topics is "a,b"`:       func(s *settings) { s.Topics = []string{"a,b"} },
		"Input.Pattern":               func(s *settings) { s.Pattern = "a)(b" },
		"Input.Start names no group":  func(s *settings) { s.Start = kafka.Committed("") },
		"before 1970":                 func(s *settings) { s.Start = kafka.At(time.Time{}) },
		"Input.End must be":           func(s *settings) { s.End = kafka.Earliest() },
		"in the future":               func(s *settings) { s.End = kafka.At(time.Now().Add(time.Hour)) },
		"before Input.Start":          func(s *settings) { s.Start, s.End = kafka.At(time.Unix(2, 0)), kafka.At(time.Unix(1, 0)) },
		"Input.Discover":              func(s *settings) { s.Discover = -1 },
		`Output.Topic is ""`:          func(s *settings) { s.out.Topic = "" },
		"the same topic":              func(s *settings) { s.out.Markers = s.out.Topic },
		"no Decode":                   func(s *settings) { s.format.Decode = nil },
		"no Encode":                   func(s *settings) { s.format.Encode = nil },
		"kgo.ConsumerGroup":           option(kgo.ConsumerGroup("g")),
		"kgo.ConsumeTopics":           option(kgo.ConsumeTopics("t")),
		"kgo.ConsumeResetOffset":      option(kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd())),
		"kgo.ConsumeStartOffset":      option(kgo.ConsumeStartOffset(kgo.NewOffset().AtEnd())),
		"kgo.FetchIsolationLevel":     option(kgo.FetchIsolationLevel(kgo.ReadUncommitted())),
		"kgo.TransactionalID":         option(kgo.TransactionalID("id")),
		"kgo.DisableIdempotentWrite":  option(kgo.DisableIdempotentWrite()),
		"kgo.ManualFlushing":          option(kgo.ManualFlushing()),
		"kgo.AllowAutoTopicCreation":  option(kgo.AllowAutoTopicCreation()),
	} {
		c := kafka.Cluster{Brokers: brokers}
		s := settings{kafka.Input{Cluster: c, Topics: []string{"in"}}, kafka.Output{Cluster: c, Topic: "out"}, text}
		spoil(&s)
		_, err := jobtest.Compile("test", func(job *stream.Job) {
			stream.Read(job, "in", kafka.Source(s.Input, s.format)).Write("out", kafka.Sink(s.out, s.format))
		})
		says(t, err, phrase, "settings_test.go")
	}
}

func TestMissingTopicIsNamedBeforeAnyRecordIsRead(t *testing.T) {
	eachSink(t, func(t *testing.T, sink textSink) {
		r := anyCluster(t)
		topic, missing := r.filled(1, "a"), kafkatest.Name()
		passed := r.write(1, r.bounded(topic), sink(r.output(missing), text))
		r.fails("topic " + missing + " does not exist")
		same(t, passed.all())

		passed = r.write(1, r.bounded(topic, missing), sink(r.output(r.Topic(1)), text))
		r.fails("topic " + missing + " does not exist")
		same(t, passed.all())
	})
}

func TestMarkersThatWouldExpireAreRefused(t *testing.T) {
	r := anyCluster(t)
	in, out := r.filled(1, "a"), r.output(r.Topic(1))
	for _, policy := range []string{"cleanup.policy=delete", "cleanup.policy=compact,delete"} {
		out.Markers = r.Topic(1, policy)
		r.write(1, r.bounded(in), kafka.Sink(out, text))
		r.fails(out.Markers, policy, "would expire")
	}
}

func TestMarkersTopicMayHaveManyPartitions(t *testing.T) {
	r := anyCluster(t)
	in, out := r.Topic(1), r.output(r.Topic(1), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
	out.Markers = r.Topic(3, "cleanup.policy=compact")
	passed := r.write(1, r.endless(in), kafka.Sink(out, text))
	for i, value := range numbers(0, 4) {
		r.ProduceValues(in, value)
		r.until("it is staged", passed.has(i+1))
		r.checkpoint()
	}
	r.write(1, r.endless(in), kafka.Sink(out, text))
	r.checkpoint()
	r.holds(out.Topic, numbers(0, 4)...)
}

func TestOlderBrokers(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.StartFake(t, kfake.MaxVersions(kversion.V2_8_0())))
	in, out := r.bounded(r.filled(2, numbers(0, 10)...)), r.Topic(2)
	in.Group = kafkatest.Name()
	in.Start = kafka.Committed(in.Group)
	for range 2 {
		next := newRig(t, r.Cluster)
		next.write(2, in, kafka.Sink(r.output(out), text))
		next.finish()
	}
	same(t, r.Values(out), numbers(0, 10)...)
}

// A broker that has just started may say of any topic that it does not exist.
func TestAKnownTopicThatABrokerDeniesIsWaitedFor(t *testing.T) {
	eachSink(t, func(t *testing.T, sink textSink) {
		r := fakeCluster(t)
		in, out := r.filled(1, "a"), r.Topic(1)
		start := func() *seen[string] { return r.write(1, r.endless(in), sink(r.output(out), text)) }
		deny := func(topic string, meanwhile func()) {
			fault := r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: topic, Err: kerr.UnknownTopicOrPartition, Count: -1})
			meanwhile()
			r.untilTrouble("topic " + topic + " does not exist")
			fault.Remove()
			r.checkpoint()
		}
		r.until("it is read", start().has(1))
		r.checkpoint()
		deny(in, func() {})
		deny(in, func() { start() })
		deny(out, func() { start() })
		r.ProduceValues(in, "b")
		r.until("it is read", start().has(1))
		r.checkpoint()
		r.holds(out, "a", "b")
	})
}
