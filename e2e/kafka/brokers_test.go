//go:build connectors

package kafka

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/internal/kafkatest"
	"github.com/weirstream/weir/internal/kafkatest/apache"
)

func metadata(k *kafkatest.Cluster) *kmsg.MetadataResponse {
	return kafkatest.Ask[*kmsg.MetadataResponse](k, kmsg.NewPtrMetadataRequest())
}

// everyPartition reports whether something holds for each partition of the cluster, those of its own topics included.
func everyPartition(k *kafkatest.Cluster, holds func(kmsg.MetadataResponseTopicPartition) bool) bool {
	topics := metadata(k).Topics
	for _, topic := range topics {
		if slices.ContainsFunc(topic.Partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return !holds(p) }) {
			return false
		}
	}
	return len(topics) > 0
}

func (b *bank) broker(id int32) *apache.Broker { return b.kafka.Apache.Brokers[id-1] }

// leaderOf returns the broker that leads a topic's first partition.
func (b *bank) leaderOf(topic string) *apache.Broker {
	topics := metadata(b.kafka).Topics
	found := topics[slices.IndexFunc(topics, func(t kmsg.MetadataResponseTopic) bool { return *t.Topic == topic })]
	return b.broker(found.Partitions[0].Leader)
}

// coordinator returns the transaction coordinator of one of the sink's subtasks.
func (b *bank) coordinator() *apache.Broker {
	records := b.kafka.Read("weir-markers")
	request := kmsg.NewPtrFindCoordinatorRequest()
	request.CoordinatorType = 1
	for _, r := range records {
		if r.Attrs.IsTransactional() {
			request.CoordinatorKey = string(r.Key)
		}
	}
	return b.broker(kafkatest.Ask[*kmsg.FindCoordinatorResponse](b.kafka, request).NodeID)
}

// awaitNewLeaders waits until other brokers have taken all that one led, and returns the cluster as those show it.
func (b *bank) awaitNewLeaders(lost *apache.Broker) *kafkatest.Cluster {
	others := slices.DeleteFunc(slices.Clone(b.kafka.Brokers), func(address string) bool { return address == lost.Address(apache.Plaintext) })
	rest := b.kafka.For(b.T, others)
	asked := rest.Client().SeedBrokers()[0] // Any other request might go to the lost broker.
	cluster.Eventually(b, "new leaders", func() bool {
		response, err := kmsg.NewPtrMetadataRequest().RequestWith(b.Context(), asked)
		return err == nil && len(response.Brokers) == len(others)
	})
	return rest
}

// passThrough makes a deposit in each partition, for an account of its own, and returns how long they took to come out.
func (b *bank) passThrough(k *kafkatest.Cluster) time.Duration {
	began, account := time.Now(), kafkatest.Name()
	k.ProduceValues(b.in, slices.Repeat([]string{fmt.Sprintf(`{"Account":%q,"Cents":1}`, account)}, partitions)...)
	last := fmt.Sprintf(`{"Account":%q,"Cents":%d}`, account, partitions)
	cluster.Eventually(b, "output to go on", func() bool {
		time.Sleep(100 * time.Millisecond) // Reading the whole topic takes CPU from the job.
		return slices.Contains(k.Values(b.out), last)
	})
	return time.Since(began).Round(100 * time.Millisecond)
}

func (b *bank) awaitReplicas() {
	cluster.Eventually(b, "all replicas to be in sync", func() bool {
		return everyPartition(b.kafka, func(p kmsg.MetadataResponseTopicPartition) bool { return len(p.ISR) == 3 })
	})
	b.passThrough(b.kafka)
}

func (b *bank) check(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// freeze freezes a broker until the job has gone on without it.
func (b *bank) freeze(role string, broker *apache.Broker, meanwhile func()) {
	b.check(broker.Freeze())
	frozen := time.Now()
	cluster.Eventually(b, "`weir why` to name the frozen broker", func() bool {
		time.Sleep(100 * time.Millisecond)
		return strings.Contains(b.weir.Must("why", job), fmt.Sprintf("broker %d at %s", broker.ID, broker.Address(apache.Plaintext)))
	})
	named := time.Since(frozen).Round(100 * time.Millisecond)
	meanwhile()
	b.Logf("%s was frozen: named after %v, and output went on %v after the new leaders", role, named, b.passThrough(b.awaitNewLeaders(broker)))
	b.check(broker.Thaw())
	b.awaitReplicas()
}

// kill kills a broker, and starts it again once the job has gone on without it.
func (b *bank) kill(role string, broker *apache.Broker, meanwhile func()) {
	broker.Kill()
	meanwhile()
	b.Logf("%s was killed: output went on %v after the new leaders", role, b.passThrough(b.awaitNewLeaders(broker)))
	b.check(broker.Start(b.Context()))
	b.awaitReplicas()
}

func TestThreeRealBrokersAndWorkersAreKilledAndFrozen(t *testing.T) {
	t.Parallel()
	b := openBank(t, kafkatest.StartApache(t, apache.Options{Brokers: 3}), usual)
	b.passThrough(b.kafka)
	nothing := func() {}
	killWorker := func() { b.signal(b.weir.Status(job).Workers[:1], syscall.SIGKILL) }

	b.freeze("the transaction coordinator", b.coordinator(), nothing)
	b.freeze("a leader of the output", b.leaderOf(b.out), nothing)
	b.kill("the transaction coordinator", b.coordinator(), nothing)
	// New workers ask this broker first.
	b.freeze("the first broker, while a worker was killed,", b.broker(1), killWorker)
	b.kill("the markers' leader, with a worker,", b.leaderOf("weir-markers"), killWorker)

	status := b.weir.Status(job)
	b.signal(status.Workers[:1], syscall.SIGSTOP)
	b.kill("a leader of the input, while a worker was frozen,", b.leaderOf(b.in), nothing)
	b.signal(status.Workers[:1], syscall.SIGCONT)

	var starting errgroup.Group
	for _, broker := range b.kafka.Apache.Brokers {
		broker.Kill()
	}
	for _, broker := range b.kafka.Apache.Brokers {
		starting.Go(func() error { return broker.Start(t.Context()) })
	}
	b.check(starting.Wait())
	b.awaitReplicas()
	b.audit()
}
