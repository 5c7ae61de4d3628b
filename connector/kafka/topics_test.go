package kafka_test

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/internal/kafkatest"
	"github.com/weirstream/weir/stream"
)

func (r *rig) named(topic string, values ...string) {
	r.Create(topic, 2)
	r.ProduceValues(topic, values...)
}

func TestAPatternFindsNewTopicsAndReadsEachRecordOnce(t *testing.T) {
	r, stem := anyCluster(t), kafkatest.Name()
	r.named(stem+"-1", "old")
	r.named(stem+"-1-not", "the pattern must match the whole name")
	in, out := r.endless(), r.Topic(1)
	in.Pattern, in.Start = stem+`-\d`, kafka.Latest()
	passed := r.write(2, in, kafka.Sink(r.output(out), text))
	r.checkpoint()
	r.ProduceValues(stem+"-1", "a", "b")
	r.named(stem+"-2", "c", "d")
	r.until("the new topic is read", passed.has(4))
	r.checkpoint()
	r.named(stem+"-3", "e", "f")
	r.until("a topic is read that no checkpoint has", passed.has(6))
	r.crash()

	r.named(stem+"-4", "g")
	in.End = kafka.Latest()
	r.write(3, in, kafka.Sink(r.output(out), text))
	r.finish()
	r.holds(out, "a", "b", "c", "d", "e", "f", "g")
}

func TestAPatternThatMatchesNothing(t *testing.T) {
	r := anyCluster(t)
	in := r.bounded()
	in.Pattern = kafkatest.Name()
	r.read(1, in)
	r.fails("matches no topic")

	r, in.End, in.Discover = newRig(t, r.Cluster), kafka.Bound{}, r.endless().Discover
	got := r.read(2, in)
	r.checkpoint()
	r.named(in.Pattern, "a")
	r.until("the first topic is read", got.has(1))
}

func TestADeletedTopicOfAPatternFailsTheJobUntilItIsSkipped(t *testing.T) {
	r, stem := fakeCluster(t), kafkatest.Name()
	r.named(stem+"-1", "a")
	r.named(stem+"-2", "b")
	in := r.endless()
	in.Pattern = stem + ".*"
	r.until("both are read", r.read(1, in).has(2))
	r.checkpoint()
	r.Delete(stem + "-1")
	r.run.Skip = []string{r.fails(stem+"-1", "the topic was deleted")}

	r.ProduceValues(stem+"-2", "c")
	got := r.read(2, in)
	r.until("the other topic is read on", got.has(1))
	same(t, got.all(), "c")
}

// routed writes "TOPIC VALUE" to that topic.
var routed = text.WithKey(func(v string) string { return v }).WithTopic(func(v string) string {
	topic, _, _ := strings.Cut(v, " ")
	return topic
})

func TestEachRecordGoesToTheTopicThatItChooses(t *testing.T) {
	eachSink(t, func(t *testing.T, sink textSink) {
		r := anyCluster(t)
		usual, wide, small, missing := r.Topic(1), r.Topic(5), r.Topic(1, "max.message.bytes=1000"), kafkatest.Name()
		want := map[string][]string{usual: {" none"}}
		for _, n := range numbers(0, 300) {
			want[wide], want[small] = append(want[wide], wide+" "+n), append(want[small], small+" "+n)
		}
		bad := []string{small + " " + strings.Repeat("x", 1000), missing + " 1", missing + " 2", "a/b 1", "weir-markers 1", "__consumer_offsets 1"}
		in := r.filled(2, bad...)
		for _, values := range want {
			r.ProduceValues(in, values...)
		}
		var rejects seen[stream.Reject]
		r.start(1, func(job *stream.Job) {
			side := stream.NewSide[stream.Reject](job)
			stream.Read(job, "in", kafka.Source(r.bounded(in), text)).Write("out", sink(r.output(usual), routed), stream.RejectsTo(side))
			side.Stream().Write("bad", rejects.sink)
		})
		r.finish()
		for topic, values := range want {
			r.holds(topic, values...)
		}
		if got := rejects.all(); len(got) != len(bad) {
			t.Errorf("got the rejects %.80q", got)
		}
	})
}

func TestChosenTopicsGetABatchOnceAndTogether(t *testing.T) {
	r := fakeCluster(t)
	usual, other, next := r.Topic(1), r.Topic(2), r.Topic(1)
	in := r.filled(1, " a", other+" b")
	passed := r.write(1, r.endless(in), kafka.Sink(r.output(usual), routed))
	r.until("all is staged", passed.has(2))
	r.checkpoint()

	// The last checkpoint holds a batch that was written. It must not be written again because Output.Topic has changed.
	r.ProduceValues(in, " c", other+" d")
	passed = r.write(1, r.endless(in), kafka.Sink(r.output(next), routed))
	r.until("more is staged", passed.has(2))
	fault := r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: other, Err: kerr.NotEnoughReplicas, Count: -1})
	attempt, ended := r.attempt, make(chan error)
	go func() { ended <- attempt.Checkpoint(weirpb.Barrier_SETTLED) }()
	r.untilTrouble("NOT_ENOUGH_REPLICAS")
	same(t, r.Values(next))
	r.crash()
	if <-ended == nil {
		t.Fatal("the batch was written")
	}
	fault.Remove()

	// Now it holds one that was not written, and that no longer fits its topic's partitions.
	r.Grow(other, 3)
	r.write(2, r.bounded(in), kafka.Sink(r.output(usual), routed))
	r.finish()
	r.holds(usual, " a")
	r.holds(next, " c")
	r.holds(other, other+" b", other+" d")
}

func TestARejectThatFailsTheJobShowsItsStart(t *testing.T) {
	r := anyCluster(t)
	in := r.filled(1, "\x00\x00\x00\x00\x07{}"+strings.Repeat(" ", 5000))
	r.start(1, func(job *stream.Job) {
		stream.Read(job, "in", kafka.Source(r.bounded(in), kafka.JSON[int]())).Write("out", new(seen[int]).sink)
	})
	r.fails("partition 0 offset 0", "schema registry's prefix, for schema 7", `has 5007 bytes, and starts "\x00\x00\x00\x00\a{}`, "stream.RejectsTo")
	if length := len(r.wait().Error()); length > 1000 {
		t.Errorf("the failure has %d bytes", length)
	}
}
