//go:build connectors

package kafka

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/internal/kafkatest"
)

const (
	job        = "kafkasums"
	partitions = 5
)

// bank is a running job, a steady flow of deposits into it, and the balances that must come out.
type bank struct {
	*testing.T
	weir    *cluster.Cluster
	kafka   *kafkatest.Cluster
	in, out string
	pace    pace

	// stop ends the deposits, and returns each account's balances in order.
	stop func() map[string][]string
}

// pace is the job's checkpoint interval and its transaction timeout.
type pace struct{ interval, transaction string }

var (
	// hurried commits often, and has a transaction time out within a test's patience.
	hurried = pace{"200ms", "3s"}
	// usual leaves replicated brokers the time to catch up, and has no transaction time out before an election.
	usual = pace{"1s", "40s"}
)

func openBank(t *testing.T, k *kafkatest.Cluster, p pace) *bank {
	b := &bank{T: t, kafka: k, pace: p, in: k.Topic(partitions), out: k.Topic(3), weir: cluster.Start(t, cluster.Options{TaskManagers: 2})}
	b.submit()

	// The deposits must not wait long for a frozen broker.
	client := k.Client(kgo.RequestTimeoutOverhead(2*time.Second), kgo.ProduceRequestTimeout(time.Second))
	done, want := make(chan struct{}), make(chan map[string][]string)
	go func() { want <- deposit(t, client, b.in, done) }()
	b.stop = sync.OnceValue(func() map[string][]string {
		close(done)
		return <-want
	})
	t.Cleanup(func() { b.stop() })
	b.weir.AwaitCheckpoints(job, 2)
	return b
}

func (b *bank) submit(flags ...string) {
	b.weir.Must(slices.Concat([]string{"submit", cluster.Binary(b, "e2e/jobs/kafkasums"), "-p", "2", "--checkpoint-interval", b.pace.interval}, flags,
		[]string{"--", "--brokers", strings.Join(b.kafka.Brokers, ","), "--in", b.in, "--out", b.out, "--transaction-timeout", b.pace.transaction})...)
}

func deposit(t *testing.T, client *kgo.Client, topic string, done <-chan struct{}) map[string][]string {
	const line = `{"Account":"%s","Cents":%d}`
	random, balances, want := rand.New(rand.NewPCG(1, 2)), map[string]int{}, map[string][]string{}
	for {
		records := make([]*kgo.Record, 50)
		for i := range records {
			number, cents := random.IntN(40), 1+random.IntN(1000)
			account := fmt.Sprint("account-", number)
			records[i] = &kgo.Record{Topic: topic, Partition: int32(number % partitions), Value: fmt.Appendf(nil, line, account, cents)}
			balances[account] += cents
			want[account] = append(want[account], fmt.Sprintf(line, account, balances[account]))
		}
		if err := client.ProduceSync(t.Context(), records...).FirstErr(); err != nil {
			t.Errorf("deposit: %v", err)
			return want
		}
		select {
		case <-done:
			return want
		case <-time.After(25 * time.Millisecond):
		}
	}
}

// kcat returns each key's values, as librdkafka reads them at the given isolation level, and how many there are.
func (b *bank) kcat(isolation string) (values map[string][]string, n int) {
	b.Helper()
	var complaints strings.Builder
	cmd := exec.CommandContext(b.Context(), "kcat", "-C", "-F", "/dev/null", "-b", strings.Join(b.kafka.Brokers, ","), "-t", b.out,
		"-X", "isolation.level="+isolation, "-X", "fetch.wait.max.ms=20", "-o", "beginning", "-e", "-q", "-f", "%k %s\n")
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	if err != nil {
		b.Fatalf("kcat: %v\n%s", err, &complaints)
	}
	values = map[string][]string{}
	for line := range strings.Lines(string(output)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		values[key], n = append(values[key], value), n+1
	}
	return values, n
}

// audit ends the deposits and the job, checks that the output is exact and in order, and returns how many records were aborted.
func (b *bank) audit() (aborted int) {
	b.Helper()
	want := b.stop()
	cluster.Eventually(b, "every account's last balance", func() bool {
		got, _ := b.kcat("read_committed")
		for account, balances := range want {
			if len(got[account]) < len(balances) && !slices.Contains(got[account], balances[len(balances)-1]) {
				return false
			}
		}
		return true
	})
	b.weir.Must("stop", job)
	got, committed := b.kcat("read_committed")
	for account, balances := range want {
		if !slices.Equal(got[account], balances) {
			b.Fatalf("%s has %d balances and should have %d, or they differ", account, len(got[account]), len(balances))
		}
	}
	_, all := b.kcat("read_uncommitted")
	b.Logf("%d records are exact; %d more were aborted", committed, all-committed)
	return all - committed
}

func (b *bank) signal(workers []*weirpb.WorkerStatus, signal syscall.Signal) {
	for _, worker := range workers {
		// A worker may be gone already, since one's death ends the others.
		if slices.Contains(b.weir.TaskManager(worker.Taskmanager).Workers(), int(worker.Pid)) {
			_ = syscall.Kill(int(worker.Pid), signal)
		}
	}
}
