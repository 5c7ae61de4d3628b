package kafka_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/connector/kafka"
)

// freezer stands between a job and a fake cluster. To the job, a frozen broker takes connections and says nothing, not even goodbye.
type freezer struct {
	frozen   atomic.Value // The address.
	relaying sync.WaitGroup
}

func (f *freezer) dial(ctx context.Context, network, address string) (net.Conn, error) {
	near, far := net.Pipe()
	if f.frozen.Load() == address {
		return near, nil
	}
	broker, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(writerFunc(func(data []byte) (int, error) {
			if f.frozen.Load() == address {
				return len(data), nil
			}
			return to.Write(data)
		}), from)
		if f.frozen.Load() != address || to == broker {
			to.Close()
		}
	}
	f.relaying.Go(func() { relay(broker, far) })
	f.relaying.Go(func() { relay(far, broker) })
	return near, nil
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(data []byte) (int, error) { return w(data) }

func TestFrozenBrokerIsNamedAndThenLeftBehind(t *testing.T) {
	eachSink(t, func(t *testing.T, sink textSink) {
		r := fakeCluster(t)
		in, out := r.filled(3, numbers(0, 30)...), r.Topic(3)
		for p := range int32(3) {
			r.check(r.Fake.MoveTopicPartition(in, p, p))
			r.check(r.Fake.MoveTopicPartition(out, p, p))
		}
		// None of the client's own timeouts ends before the test would.
		f := &freezer{}
		c := r.cluster(kgo.Dialer(f.dial), kgo.RequestTimeoutOverhead(15*time.Minute), kgo.TransactionTimeout(15*time.Minute), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
		input, output := r.endless(in), r.output(out)
		input.Cluster, output.Cluster = c, c
		passed := r.write(1, input, sink(output, text))
		r.until("the first records have passed", passed.has(30))
		r.checkpoint()

		f.frozen.Store(r.Brokers[0])
		r.ProduceValues(in, numbers(30, 60)...)
		r.until("the other partitions are read", passed.has(50))
		committed := make(chan error, 1)
		go func() { committed <- r.attempt.Checkpoint(weirpb.Barrier_SETTLED) }()
		for _, operator := range []string{"in", "out"} {
			r.untilTrouble(fmt.Sprintf("operator %q: reach Kafka: no answer from broker 0 at %s", operator, r.Brokers[0]))
		}

		r.check(r.Fake.RemoveNode(0))
		r.until("the frozen broker's partition is read", passed.has(60))
		r.until("the output is written", func() bool { return len(committed) > 0 })
		r.check(<-committed)
		r.checkpoint()
		r.until("the status is clear", func() bool { return len(r.attempt.Stats().GetTroubles()) == 0 })
		same(t, r.Values(out), numbers(0, 60)...)
		r.crash()
		f.relaying.Wait()
	})
}

// If a broker freezes just as a transaction is committed, Kafka's coordinator waits for it long after the election.
func TestDroppedBrokerIsNamedWhileTheCoordinatorWaitsForIt(t *testing.T) {
	r := fakeCluster(t)
	in, out, f := r.filled(1, "a"), r.Topic(1), &freezer{}
	r.until("a is staged", r.write(1, r.endless(in), kafka.Sink(r.output(out, kgo.Dialer(f.dial)), text)).has(1))
	f.frozen.Store(r.Brokers[0])
	r.check(r.Fake.RemoveNode(0))
	busy := r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.InitProducerID}, Err: kerr.ConcurrentTransactions, Count: -1})
	committed := make(chan error, 1)
	go func() { committed <- r.attempt.Checkpoint(weirpb.Barrier_SETTLED) }()
	r.until("the commit's error names the broker", func() bool {
		return slices.ContainsFunc(r.attempt.Stats().GetTroubles(), func(trouble string) bool {
			return strings.Contains(trouble, "still finishing the last transaction") && strings.Contains(trouble, "broker 0 at "+r.Brokers[0])
		})
	})
	busy.Remove()
	r.check(<-committed)
	same(t, r.Values(out), "a")
}
