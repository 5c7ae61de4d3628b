package kafka_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/stream"
)

type customer struct {
	ID   int64  `json:"id"`
	Name string `json:"name"`
}

type change = stream.Change[customer]

func customerID(c *customer) *int64 { return &c.ID }

// copies starts a job that copies an input to a topic, and returns what it has passed on.
func copies[T any](r *rig, parallelism int, in kafka.Input, from kafka.Format[T], out string, to kafka.Format[T]) *seen[T] {
	passed := &seen[T]{}
	r.start(parallelism, func(job *stream.Job) {
		records := stream.Read(job, "in", kafka.Source(in, from))
		records.Write("out", kafka.Sink(r.output(out), to))
		records.Write("passed", passed.sink)
	})
	return passed
}

func TestDebeziumsChangesBecomeACompactedTopicThroughACrash(t *testing.T) {
	r := anyCluster(t)
	envelopes, table := kafka.Debezium(kafka.JSON[kafka.Envelope[customer]]()), kafka.Changes(kafka.JSON[customer](), kafka.JSON[int64](), customerID)
	in, out := r.filled(1,
		`{"before":null,"after":{"id":1,"name":"Ann"},"source":{"lsn":5},"op":"r","ts_ms":1}`,
		`{"schema":{"type":"struct"},"payload":{"before":null,"after":{"id":2,"name":"Bo"},"op":"c"}}`,
	), r.Topic(1, "cleanup.policy=compact")
	passed := copies(r, 1, r.endless(in), envelopes, out, table)
	r.until("two are read", passed.has(2))
	r.checkpoint()
	r.ProduceValues(in, `{"before":null,"after":{"id":1,"name":"Anna"},"op":"u"}`, `{"before":{"id":2,"name":""},"after":null,"op":"d"}`)
	r.Produce(in, &kgo.Record{Key: []byte(`{"id":2}`)})
	r.until("four are read", passed.has(4))
	copies(r, 2, r.bounded(in), envelopes, out, table)
	r.finish()

	r.holds(out, `{"id":1,"name":"Ann"}`, `{"id":2,"name":"Bo"}`, `{"id":1,"name":"Anna"}`, "")
	if last := r.Read(out)[3]; string(last.Key) != "2" || last.Value != nil {
		t.Errorf("the deletion is %q: %q", last.Key, last.Value)
	}

	back := r.Topic(1)
	r = newRig(t, r.Cluster)
	passed = copies(r, 1, r.bounded(out), table, back, envelopes.WithKey(func(c change) string { return fmt.Sprint(c.Row.ID) }))
	r.finish()
	if want := []change{{Row: customer{1, "Ann"}}, {Row: customer{2, "Bo"}}, {Row: customer{1, "Anna"}}, {Row: customer{ID: 2}, Deleted: true}}; !slices.Equal(passed.all(), want) {
		t.Errorf("read %v", passed.all())
	}
	r.holds(back, `{"before":null,"after":{"id":1,"name":"Ann"},"op":"c"}`, `{"before":null,"after":{"id":2,"name":"Bo"},"op":"c"}`,
		`{"before":null,"after":{"id":1,"name":"Anna"},"op":"c"}`, `{"before":{"id":2,"name":""},"after":null,"op":"d"}`)
}

func TestWhatIsNoChangeIsRejected(t *testing.T) {
	r := anyCluster(t)
	samples := []sample{
		{message: `{"op":"t"}`, reason: "truncated"},
		{message: `{"op":"d"}`, reason: "no row"},
		{message: `{"id":1}`, reason: "shares no name"},
		{message: `{"after":{"id":1,"name":"__debezium_unavailable_value"},"op":"u"}`, reason: "REPLICA IDENTITY"},
	}
	in := r.Topic(1)
	for _, s := range samples {
		r.ProduceValues(in, s.message)
	}
	readsSamples(r, kafka.Source(r.bounded(in), kafka.Debezium(kafka.JSON[kafka.Envelope[customer]]())), samples)

	r, in = newRig(t, r.Cluster), r.Topic(1)
	r.Produce(in, &kgo.Record{Value: []byte(`{"id":1}`)}, &kgo.Record{Key: []byte("two"), Value: []byte(`{"id":2}`)})
	readsSamples(r, kafka.Source(r.bounded(in), kafka.Changes(kafka.JSON[customer](), kafka.JSON[int64](), customerID)),
		[]sample{{message: `{"id":1}`, reason: "has no key"}, {message: `{"id":2}`, reason: `its key "two"`}})
}
