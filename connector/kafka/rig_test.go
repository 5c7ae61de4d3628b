package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/internal/jobtest"
	"github.com/weirstream/weir/internal/kafkatest"
	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/taskmanager/local"
)

const patience = 2 * time.Minute

// rig runs jobs against a cluster, in this process, one attempt after another.
type rig struct {
	testing.TB
	*kafkatest.Cluster
	run     *local.Run
	attempt *local.Attempt
}

// anyCluster is for a test that a real broker can pass too, and fakeCluster for one that causes faults.
func anyCluster(t *testing.T) *rig {
	t.Parallel()
	return newRig(t, kafkatest.Start(t))
}

func fakeCluster(t *testing.T) *rig {
	t.Parallel()
	return newRig(t, kafkatest.StartFake(t))
}

// newRig starts a new run, which takes a checkpoint only at its start, at its end, and when asked.
func newRig(t testing.TB, c *kafkatest.Cluster) *rig {
	r := &rig{TB: t, Cluster: c, run: local.NewRun(local.Options{
		Dir: t.TempDir(), Storage: storage.Memory(), Memory: 64 << 20, Interval: time.Hour, Now: time.Now, Log: zap.NewNop(),
	})}
	t.Cleanup(r.crash)
	return r
}

// holds checks a topic's contents. It waits for them, since a broker answers a commit before readers can see it.
func (r *rig) holds(topic string, want ...string) {
	r.Helper()
	for deadline := time.Now().Add(patience / 4); len(r.Values(topic)) < len(want) && time.Now().Before(deadline); {
		time.Sleep(50 * time.Millisecond)
	}
	same(r, r.Values(topic), want...)
}

func (r *rig) cluster(options ...kgo.Opt) kafka.Cluster {
	return kafka.Cluster{Brokers: r.Brokers, Options: options}
}

func (r *rig) endless(topics ...string) kafka.Input {
	return kafka.Input{Cluster: r.cluster(), Topics: topics, Discover: 100 * time.Millisecond}
}

func (r *rig) bounded(topics ...string) kafka.Input {
	return kafka.Input{Cluster: r.cluster(), Topics: topics, End: kafka.Latest()}
}

func (r *rig) output(topic string, options ...kgo.Opt) kafka.Output {
	return kafka.Output{Cluster: r.cluster(options...), Topic: topic}
}

// start crashes the running attempt, if any, and starts the next.
func (r *rig) start(parallelism int, build func(*stream.Job)) {
	r.Helper()
	r.crash()
	graph, err := jobtest.Compile("test", build)
	r.check(err)
	r.attempt = r.run.Start(graph, parallelism, weirpb.Backend_HEAP)
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) crash() {
	if r.attempt != nil {
		r.attempt.Kill()
	}
}

// checkpoint takes a checkpoint and waits for its commits.
func (r *rig) checkpoint() {
	r.Helper()
	r.check(r.attempt.Checkpoint(weirpb.Barrier_SETTLED))
}

func (r *rig) wait() error {
	r.Helper()
	select {
	case <-r.attempt.Done():
	case <-time.After(patience):
		r.Fatalf("the job did not end; it is retrying %q", r.attempt.Stats().GetTroubles())
	}
	return r.attempt.Wait()
}

func (r *rig) finish() {
	r.Helper()
	r.check(r.wait())
}

// fails waits for a failure that is not retried for ever, and returns the position that it offers to skip.
func (r *rig) fails(phrases ...string) (skip string) {
	r.Helper()
	err := r.wait()
	failure, ok := errors.AsType[local.FailureError](err)
	if !ok || failure.Kind == weirpb.Failure_RETRYABLE {
		r.Fatalf("the job ended with %v, and should have failed for good", err)
	}
	says(r, err, phrases...)
	return failure.Skip
}

func says(t testing.TB, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(fmt.Sprint(err), phrase) {
			t.Errorf("want %q in the error, got: %v", phrase, err)
		}
	}
}

// until waits for a condition, while the attempt runs.
func (r *rig) until(what string, holds func() bool) {
	r.Helper()
	for deadline := time.After(patience); !holds(); {
		select {
		case <-r.attempt.Done():
			if !holds() {
				r.Fatalf("the job ended with %v before %s", r.attempt.Wait(), what)
			}
		case <-deadline:
			r.Fatalf("gave up waiting until %s; the job is retrying %q", what, r.attempt.Stats().GetTroubles())
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func (r *rig) untilTrouble(phrase string) {
	r.Helper()
	r.until("the status says "+phrase, func() bool { return strings.Contains(fmt.Sprint(r.attempt.Stats().GetTroubles()), phrase) })
}

// lag returns the sum of that gauge over the subtasks.
func (r *rig) lag() (sum int64) {
	for _, task := range r.attempt.Stats().GetTasks() {
		for _, c := range task.Counters {
			if c.Name == "lag" {
				sum += c.Value
			}
		}
	}
	return sum
}

// transaction writes values to partition 0 of a topic, and returns the function that ends the transaction.
func (r *rig) transaction(topic string, values ...string) func(kgo.TransactionEndTry) {
	r.Helper()
	client := r.Client(kgo.TransactionalID(kafkatest.Name()), kgo.TransactionTimeout(5*time.Minute))
	r.check(client.BeginTransaction())
	for _, value := range values {
		r.check(client.ProduceSync(context.Background(), &kgo.Record{Topic: topic, Key: []byte("other"), Value: []byte(value)}).FirstErr())
	}
	return func(how kgo.TransactionEndTry) {
		r.Helper()
		r.check(client.EndTransaction(context.Background(), how))
	}
}

// seen is a sink that keeps what it gets, at once.
type seen[T any] struct {
	mu      sync.Mutex
	records []T
}

func (s *seen[T]) sink(*stream.Subtask) func(T) error {
	return func(record T) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.records = append(s.records, record)
		return nil
	}
}

func (s *seen[T]) all() []T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.records)
}

func (s *seen[T]) has(n int) func() bool { return func() bool { return len(s.all()) >= n } }

// text is a format of a user's own.
var text = kafka.Format[string]{
	Decode: func(r *kgo.Record) (string, error) { return string(r.Value), nil },
	Encode: func(value string, r *kgo.Record) error {
		r.Value = []byte(value)
		return nil
	},
}

// read starts a job that reads an input, and returns what it sees.
func (r *rig) read(parallelism int, in kafka.Input) *seen[string] {
	r.Helper()
	got := &seen[string]{}
	r.start(parallelism, func(job *stream.Job) { stream.Read(job, "in", kafka.Source(in, text)).Write("out", got.sink) })
	return got
}

// write starts a job that copies an input to a sink, and returns what it has passed to the sink.
func (r *rig) write(parallelism int, in kafka.Input, sink stream.Sink[string]) *seen[string] {
	r.Helper()
	passed := &seen[string]{}
	r.start(parallelism, func(job *stream.Job) {
		values := stream.Read(job, "in", kafka.Source(in, text))
		values.Write("out", sink)
		values.Write("passed", passed.sink)
	})
	return passed
}

// filled makes a topic that holds the values.
func (r *rig) filled(partitions int, values ...string) string {
	r.Helper()
	topic := r.Topic(partitions)
	r.ProduceValues(topic, values...)
	return topic
}

func numbers(from, to int) (values []string) {
	for i := from; i < to; i++ {
		values = append(values, strconv.Itoa(i))
	}
	return values
}

// same fails the test unless got and want hold the same, in any order.
func same[T comparable](t testing.TB, got []T, want ...T) {
	t.Helper()
	surplus := map[T]int{}
	for _, record := range got {
		surplus[record]++
	}
	for _, record := range want {
		surplus[record]--
	}
	for record, n := range surplus {
		if n != 0 {
			t.Fatalf("got %d records and want %d: %.100v is there %+d times too often", len(got), len(want), fmt.Sprint(record), n)
		}
	}
}
