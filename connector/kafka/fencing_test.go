package kafka

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/kafkatest"
	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/taskmanager/task"
)

// duel has writers of one sequence of batches, as a zombie and its successor are, take turns step by step.
type duel struct {
	*testing.T
	*kafkatest.Cluster
	to Output
}

// eachProtocol runs a test with the requests of Kafka 4, and those of older versions.
func eachProtocol(t *testing.T, test func(*duel), options ...kfake.Opt) {
	t.Parallel()
	for name, versions := range map[string]*kversion.Versions{"2.8": kversion.V2_8_0(), "3.7": kversion.V3_7_0(), "newest": kversion.Stable()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := kafkatest.StartFake(t, append(slices.Clone(options), kfake.MaxVersions(versions))...)
			out := Output{Topic: c.Topic(2), Markers: c.Topic(1, "cleanup.policy=compact")}
			test(&duel{t, c, out})
		})
	}
}

func (d *duel) writer() *transactor {
	options := append(Cluster{Brokers: d.Brokers}.defaults(), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), sessionVersions(nil))
	c, err := newClient(options, new(net.Dialer).DialContext, &stream.Login{})
	if err != nil {
		d.Fatal(err)
	}
	w := &transactor{destination: &destination{Output: d.to, client: c}}
	d.Cleanup(func() { w.close() })
	if err := w.open(d.Context()); err != nil {
		d.Fatal(err)
	}
	return w
}

func markerOf(n int) stream.Marker {
	return stream.Marker{Run: "run", Sink: "sink", Checkpoint: uint64(1 + n/2), Chunk: n % 2}
}

func recordsOf(n int) []staged {
	return []staged{{Value: fmt.Appendf(nil, "%da", n), Time: noTime}, {Value: fmt.Appendf(nil, "%db", n), Time: noTime}}
}

// write writes batch n as a job would, and returns how many tries failed.
func (d *duel) write(w *transactor, n int) (failed int) {
	d.Helper()
	for ; ; failed++ {
		err := w.write(d.Context(), markerOf(n), recordsOf(n))
		if err == nil {
			return failed
		}
		if task.FailureOf(err).Kind != weirpb.Failure_RETRYABLE || failed == 100 {
			d.Fatalf("batch %d: %v", n, err)
		}
	}
}

// holds checks that the topic has exactly the first n batches.
func (d *duel) holds(n int) {
	d.Helper()
	var want []string
	for i := range n {
		want = append(want, fmt.Sprint(i, "a"), fmt.Sprint(i, "b"))
	}
	if got := slices.Sorted(slices.Values(d.Values(d.to.Topic))); !slices.Equal(got, want) {
		d.Fatalf("got %q, want %q", got, want)
	}
}

// freeze writes batch n in the background, up to a request of the given kind. It returns the function that lets it finish.
func (d *duel) freeze(w *transactor, n int, at kmsg.Key) (thaw func() error) {
	frozen, thawed, result := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	var caught atomic.Bool
	d.Fake.ControlKey(at.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		produce, isProduce := request.(*kmsg.ProduceRequest)
		if isProbe := isProduce && produce.TransactionID == nil; !isProbe && !caught.Swap(true) {
			d.Fake.SleepControl(func() {
				close(frozen)
				<-thawed
			})
		}
		return nil, nil, false
	})
	go func() { result <- w.write(d.Context(), markerOf(n), recordsOf(n)) }()
	<-frozen
	return func() error {
		close(thawed)
		return <-result
	}
}

func TestZombieWakesAtEachStepOfItsTransaction(t *testing.T) {
	t.Parallel()
	for _, step := range []kmsg.Key{kmsg.InitProducerID, kmsg.Fetch, kmsg.AddPartitionsToTxn, kmsg.Produce, kmsg.EndTxn} {
		t.Run(step.Name(), func(t *testing.T) {
			eachProtocol(t, func(d *duel) {
				d.write(d.writer(), 0)
				zombie, successor := d.writer(), d.writer()
				thaw := d.freeze(zombie, 1, step)
				d.write(successor, 1)
				d.write(successor, 2)
				// Only a zombie that has yet to fence can get through its try, by finding the batch written.
				if err := thaw(); err == nil && step != kmsg.InitProducerID && step != kmsg.Fetch {
					d.Fatal("the zombie's transaction succeeded")
				}
				d.write(zombie, 1)
				d.write(successor, 3)
				d.write(zombie, 2)
				d.holds(4)
			})
		})
	}
}

func TestZombieFencesItsSuccessorInMidTransaction(t *testing.T) {
	eachProtocol(t, func(d *duel) {
		zombie, successor := d.writer(), d.writer()
		d.write(successor, 0)
		thaw := d.freeze(successor, 1, kmsg.EndTxn)
		d.write(zombie, 0)
		if thaw() == nil {
			d.Fatal("a fenced transaction was committed")
		}
		d.write(successor, 1)
		d.holds(2)
	})
}

func TestWriterThatSleptDoesNotTrustWhatItRemembers(t *testing.T) {
	eachProtocol(t, func(d *duel) {
		zombie, successor := d.writer(), d.writer()
		d.write(zombie, 0)
		d.write(successor, 1)
		if d.write(zombie, 1) == 0 {
			d.Fatal("the zombie was not fenced")
		}
		d.holds(2)
	})
}

func TestCommitWhoseReplyIsLost(t *testing.T) {
	eachProtocol(t, func(d *duel) {
		d.Fake.ControlKey(kmsg.EndTxn.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
			d.Fake.DropControl()
			d.Down()
			return nil, nil, false
		})
		w := d.writer()
		if w.write(d.Context(), markerOf(0), recordsOf(0)) == nil {
			d.Fatal("the reply was not lost")
		}
		d.Up()
		d.holds(1)
		d.write(w, 0)
		d.holds(1)
	})
}

// A broker gives these answers in passing, which kfake never does by itself.
func TestPassingAnswersOfARealBroker(t *testing.T) {
	eachProtocol(t, func(d *duel) {
		for n, fault := range []kfake.Fault{
			{Keys: []kmsg.Key{kmsg.InitProducerID}, Err: kerr.ConcurrentTransactions, Count: 4},
			{Keys: []kmsg.Key{kmsg.InitProducerID}, Err: kerr.CoordinatorLoadInProgress, Count: 4},
			{Keys: []kmsg.Key{kmsg.AddPartitionsToTxn, kmsg.EndTxn}, Err: kerr.ConcurrentTransactions, Count: 2},
			{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.OffsetNotAvailable, Count: 2},
			{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotEnoughReplicasAfterAppend, Count: 2},
			{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.TransactionAbortable},
			{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.UnknownProducerID},
			{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.InvalidProducerEpoch, Topic: d.to.Markers},
			{Keys: []kmsg.Key{kmsg.EndTxn}, Err: kerr.InvalidProducerIDMapping},
			{Keys: []kmsg.Key{kmsg.EndTxn}, Err: kerr.UnknownServerError},
		} {
			injected := d.Fake.Fault(fault)
			d.write(d.writer(), n)
			if injected.Hits() == 0 {
				d.Fatalf("%v was never injected", fault.Err)
			}
			injected.Remove()
		}
		d.holds(10)
	})
}

// A producer that took a new epoch for this answer would abort the records, and commit the marker alone.
func TestBrokerForgetsTheProducerInMidTransaction(t *testing.T) {
	eachProtocol(t, func(d *duel) {
		w := d.writer()
		d.write(w, 0)
		d.Fake.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			topic := request.(*kmsg.ProduceRequest).Topics[0]
			if topic.Topic != d.to.Markers {
				return nil, nil, false
			}
			response := request.ResponseKind().(*kmsg.ProduceResponse)
			response.Topics = []kmsg.ProduceResponseTopic{{Topic: topic.Topic, TopicID: topic.TopicID,
				Partitions: []kmsg.ProduceResponseTopicPartition{{ErrorCode: kerr.UnknownProducerID.Code, LogStartOffset: 1000}}}}
			return response, nil, true
		})
		failed := d.write(w, 1)
		d.holds(2)
		if failed == 0 {
			d.Fatal("the answer was never injected")
		}
	})
}

func TestMarkerBehindAnotherJobsOpenTransaction(t *testing.T) {
	eachProtocol(t, func(d *duel) {
		first := d.writer()
		d.write(first, 0)
		other := d.Client(kgo.TransactionalID("other"), kgo.TransactionTimeout(time.Second))
		if err := other.BeginTransaction(); err != nil {
			d.Fatal(err)
		}
		if err := other.ProduceSync(d.Context(), &kgo.Record{Topic: d.to.Markers, Key: []byte("other")}).FirstErr(); err != nil {
			d.Fatal(err)
		}
		d.write(first, 1)
		d.write(d.writer(), 1)
		d.holds(2)
	})
}

func TestMarkerOutlastsCompactionAndItsTransactionalID(t *testing.T) {
	eachProtocol(t, func(d *duel) {
		d.write(d.writer(), 0)
		d.write(d.writer(), 1)
		for range 30 {
			others := make([]*kgo.Record, 100)
			for i := range others {
				others[i] = &kgo.Record{Key: []byte(kafkatest.Name()), Value: []byte("{}")}
			}
			d.Produce(d.to.Markers, others...)
		}
		d.Fake.Compact()
		d.Fake.ApplyRetention()
		ctx, cancel := context.WithTimeout(d.Context(), time.Minute)
		defer cancel()
		for d.knows(transactionalID(d.to, markerOf(0), false)) && ctx.Err() == nil {
			time.Sleep(50 * time.Millisecond)
		}
		if ctx.Err() != nil {
			d.Fatal("the transactional id never expired")
		}
		d.write(d.writer(), 1)
		d.holds(2)
	}, kfake.BrokerConfigs(map[string]string{"transactional.id.expiration.ms": "1000"}))
}

// knows reports whether the coordinator has a transactional id, by whether it can tell a producer of it that it was fenced.
func (d *duel) knows(id string) bool {
	request := kmsg.NewPtrEndTxnRequest()
	request.TransactionalID, request.ProducerEpoch = id, -1
	request.ProducerID = d.Read(d.to.Topic)[0].ProducerID
	return kafkatest.Ask[*kmsg.EndTxnResponse](d.Cluster, request).ErrorCode != kerr.InvalidProducerIDMapping.Code
}

func TestMarkerOfALaterReleaseIsNotGuessedAt(t *testing.T) {
	eachProtocol(t, func(d *duel) {
		d.Produce(d.to.Markers, &kgo.Record{Key: []byte(transactionalID(d.to, markerOf(0), false)), Value: []byte(`{"version":2}`)})
		err := d.writer().write(d.Context(), markerOf(0), recordsOf(0))
		if err == nil || task.FailureOf(err).Kind == weirpb.Failure_RETRYABLE || !strings.Contains(err.Error(), "not a marker") {
			d.Fatalf("got %v", err)
		}
	})
}

// A job that starts from another's checkpoint is given that one's pending batches, with their markers.
func TestACopyOfAJobDoesNotTakeTheOriginalsBatch(t *testing.T) {
	eachProtocol(t, func(d *duel) {
		elsewhere := d.to
		elsewhere.Topic = d.Topic(2)
		for _, job := range []*duel{{d.T, d.Cluster, elsewhere}, d} {
			job.write(job.writer(), 0)
			job.holds(1)
		}
	})
}
