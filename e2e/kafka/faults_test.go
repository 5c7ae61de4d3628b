//go:build connectors

package kafka

import (
	"io"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/internal/kafkatest"
)

// fate is what becomes of a request that was held.
type fate bool

const (
	served  fate = true
	dropped fate = false
)

// hold waits for the sink's next request of a kind, and keeps the broker from serving it until it is told its fate.
func (b *bank) hold(kind kmsg.Key) (release func(fate)) {
	b.Helper()
	var caught atomic.Bool
	decided := make(chan fate, 1)
	b.kafka.Fake.ControlKey(kind.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if produce, ok := request.(*kmsg.ProduceRequest); ok && produce.TransactionID == nil || caught.Swap(true) {
			return nil, nil, false
		}
		var f fate
		b.kafka.Fake.SleepControl(func() { f = <-decided })
		if f == dropped {
			return nil, io.EOF, true
		}
		return nil, nil, false
	})
	cluster.Eventually(b, "a request of the kind "+kind.Name(), caught.Load)
	var once sync.Once
	release = func(f fate) { once.Do(func() { decided <- f }) }
	b.Cleanup(func() { release(dropped) })
	return release
}

// killAt kills the workers while one of them waits for the answer to a request.
func (b *bank) killAt(kind kmsg.Key, f fate) {
	b.Helper()
	release := b.hold(kind)
	status := b.weir.Status(job)
	var workers []int
	for _, host := range b.weir.TaskManagers {
		workers = append(workers, host.Workers()...)
	}
	for _, pid := range workers {
		_ = syscall.Kill(pid, syscall.SIGKILL) // One's death may have ended the other.
	}
	cluster.Eventually(b, "the workers to die", func() bool { return !slices.ContainsFunc(workers, cluster.Alive) })
	release(f)
	b.weir.Await(job, "the loss to be noticed", func(now *weirpb.JobStatus) bool { return now.FailuresTotal > status.FailuresTotal })
}

func TestWorkersKilledBeforeDuringAndAfterCommits(t *testing.T) {
	t.Parallel()
	b := openBank(t, kafkatest.StartFake(t), hurried)
	// The second of each pair is a successor that dies in the same commit.
	b.killAt(kmsg.Produce, dropped)
	b.killAt(kmsg.Produce, served)
	b.weir.AwaitCheckpoints(job, 2)
	b.killAt(kmsg.EndTxn, dropped)
	b.killAt(kmsg.EndTxn, dropped)
	b.weir.AwaitCheckpoints(job, 2)
	b.killAt(kmsg.EndTxn, served)
	if b.audit() == 0 {
		t.Error("no transaction was cut short")
	}
}

func TestFrozenWorkersWakeInTheMiddleOfACommit(t *testing.T) {
	t.Parallel()
	b := openBank(t, kafkatest.StartFake(t), hurried)
	hosts, status := slices.Clone(b.weir.TaskManagers), b.weir.Status(job)
	b.weir.NewTaskManager("--slots", "2").Start()
	b.weir.AwaitTaskManagers(3)

	release := b.hold(kmsg.EndTxn)
	b.signal(status.Workers, syscall.SIGSTOP)
	for _, host := range hosts {
		host.Signal(syscall.SIGSTOP)
	}
	b.weir.AwaitRecovery(job, status.Attempt)
	b.weir.AwaitCheckpoints(job, 3)

	// With their TaskManagers still frozen, nothing ends the zombies before they have fenced their successors.
	fences := b.kafka.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.InitProducerID}, Observe: true, Count: -1})
	release(served)
	b.signal(status.Workers, syscall.SIGCONT)
	cluster.Eventually(t, "a zombie to fence its successor, and be fenced again", func() bool { return fences.Hits() >= 2 })
	b.weir.AwaitCheckpoints(job, 3)
	for _, host := range hosts {
		host.Signal(syscall.SIGCONT)
	}
	if b.audit() == 0 {
		t.Error("no transaction was cut short")
	}
}

func TestKafkaIsAwayForLongerThanATransactionLasts(t *testing.T) {
	t.Parallel()
	b := openBank(t, kafkatest.StartFake(t), hurried)
	open := func() bool {
		return slices.ContainsFunc(b.kafka.Fake.PartitionInfos(b.out), func(p *kfake.PartitionInfo) bool { return p.LastStableOffset < p.HighWatermark })
	}
	for _, withCrash := range []bool{false, true} {
		status := b.weir.AwaitCheckpoints(job, 2)
		release := b.hold(kmsg.EndTxn)
		b.kafka.Down()
		release(dropped)
		cluster.Eventually(t, "the transaction to time out", func() bool { return !open() })
		if withCrash {
			b.signal(status.Workers, syscall.SIGKILL)
		}
		b.weir.Await(job, "the outage to show", func(now *weirpb.JobStatus) bool {
			return len(now.Troubles) > 0 && now.Attempt > status.Attempt == withCrash
		})
		b.kafka.Up()
	}
	if b.audit() == 0 {
		t.Error("no transaction timed out")
	}
}

// This one needs no control of the brokers, so it runs against real ones too.
func TestRescalesAndKillsAtAnyMoment(t *testing.T) {
	t.Parallel()
	b := openBank(t, kafkatest.Start(t), usual)
	b.weir.NewTaskManager().Start()
	b.weir.AwaitTaskManagers(3)
	for _, parallelism := range []int{3, 1, 2} {
		b.weir.Must("rescale", job, strconv.Itoa(parallelism))
		status := b.weir.AwaitCheckpoints(job, 2)
		time.Sleep(rand.N(200 * time.Millisecond))
		b.signal(status.Workers[:1], syscall.SIGKILL)
		b.weir.AwaitRecovery(job, status.Attempt)
	}
	b.audit()
}

func TestNewJobFromAnEarlierSavepointWritesAllItsOutput(t *testing.T) {
	t.Parallel()
	b := openBank(t, kafkatest.Start(t), usual)
	savepoint := filepath.Join(t.TempDir(), "savepoint")
	printed := strings.Fields(b.weir.Must("savepoint", job, "--to", savepoint))
	b.weir.AwaitCheckpoints(job, 5)
	b.audit()
	_, before := b.kcat("read_committed")

	b.weir.Must("delete", job)
	b.submit("--from", printed[len(printed)-1])
	// The savepoint has some number of each account's deposits, and the rest come out once more.
	cluster.Eventually(t, "the output after the savepoint to be there twice", func() bool {
		got, n := b.kcat("read_committed")
		for account, balances := range b.stop() {
			again := got[account][len(balances):]
			if len(again) > len(balances) || !slices.Equal(again, balances[len(balances)-len(again):]) {
				return false
			}
		}
		return n > before
	})
}
