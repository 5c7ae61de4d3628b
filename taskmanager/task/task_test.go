package task

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/copies"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/eventtime"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/network"
)

// A bench runs one task with one input channel, in a bubble with no real time. The test plays the
// sender and the JobManager, and reads a diary of what the task's one operator was made to do.
type bench struct {
	*testing.T
	task   *Task
	sender *network.Outlet
	op     *Operator
	// onRecord, if set, runs as each record is handled.
	onRecord func(byte)

	mu    sync.Mutex
	diary []string
}

// onBench starts the task with the given wall clock, and runs the test once it waits for input.
func onBench(t *testing.T, now func() time.Time, test func(*bench)) {
	synctest.Test(t, func(t *testing.T) {
		b, store := &bench{T: t, sender: network.NewOutlet(func() {})}, storage.Memory()
		compiled := plan.Compile(&weirpb.Plan{
			Operators: []*weirpb.Operator{{Id: "in"}, {Id: "op", Task: 1, Site: "job.go:7"}},
			Edges:     []*weirpb.Edge{{From: "in", To: "op", Routing: weirpb.Edge_KEYED}},
		})
		b.task = NewSlot(&Env{
			Graph: &Graph{Plan: compiled, SetUp: b.setUp}, Attempt: 2, Parallelism: 1,
			Storage: store, Copies: copies.New(store, t.TempDir(), nil), Now: now, Log: zap.NewNop(), Report: b.report,
		}, 0)[1]
		network.Join(b.sender, b.task.Gate(), 0)
		b.task.SetUp()
		var running sync.WaitGroup
		running.Go(func() { b.task.Execute(t.Context()) })
		t.Cleanup(running.Wait)
		b.expect("open, running, committed 0")
		test(b)
	})
}

func (b *bench) setUp(_ *plan.Task, add func(string) *Operator) {
	b.op = add("op")
	b.op.Parts.Inputs = []Input{b}
	b.op.Hooks = Hooks{
		Open:  []func(context.Context) error{func(context.Context) error { return b.write("open") }},
		End:   []func() error{func() error { return b.write("end") }},
		Close: []func() error{func() error { return b.write("close") }},
		Checkpoint: []func(*Checkpoint) error{func(c *Checkpoint) error {
			c.AddCommit(nil, "", nil)
			return b.write("prepare %d", c.ID())
		}},
		Commit: func(_ context.Context, c Commit) error { return b.write("commit %d", c.Checkpoint) },
		Sweep:  []func(context.Context, uint32) error{func(_ context.Context, before uint32) error { return b.write("sweep before %d", before) }},
	}
}

func (b *bench) Handle(d *network.Delivery) {
	for stop := false; d.Next < d.Records && !stop; d.Next++ {
		if b.onRecord != nil {
			b.onRecord(d.Data[d.Next])
		}
		_ = b.write("%c", d.Data[d.Next])
		stop = b.op.Mailbox.Interrupted()
	}
}

func (b *bench) Save(d *network.Delivery, _ *weirpb.InFlight) error {
	return b.write("save %s", d.Data[d.Next:])
}

func (b *bench) Restore(*weirpb.InFlight) (*network.Delivery, error) { panic("there is no snapshot") }

func (b *bench) report(_ *Task, event *weirpb.Event) {
	switch e := event.Event.(type) {
	case *weirpb.Event_Running:
		_ = b.write("running")
	case *weirpb.Event_Ack:
		_ = b.write("ack %d", e.Ack.Checkpoint)
	case *weirpb.Event_Committed:
		_ = b.write("committed %d", e.Committed)
	case *weirpb.Event_Failure:
		_ = b.write("%s", e.Failure.Message)
	}
}

func (b *bench) write(format string, args ...any) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.diary = append(b.diary, fmt.Sprintf(format, args...))
	return nil
}

// send sends each letter as a record, and then the barrier, which may be nil.
func (b *bench) send(records string, barrier *weirpb.Barrier) {
	for _, record := range []byte(records) {
		b.sender.Data = append(b.sender.Data, record)
		b.sender.Added()
	}
	if err := b.sender.Send(network.Batch{Progress: eventtime.Start(), Barrier: barrier}); err != nil {
		b.Error(err)
	}
}

// expect waits until the task can do no more, and compares what it has done since the last call.
func (b *bench) expect(want string) {
	b.Helper()
	synctest.Wait()
	b.mu.Lock()
	defer b.mu.Unlock()
	if got := strings.Join(b.diary, ", "); got != want {
		b.Fatalf("got  %s\nwant %s", got, want)
	}
	b.diary = nil
}

func barrier(id uint64, kind weirpb.Barrier_Kind) *weirpb.Barrier {
	return &weirpb.Barrier{Checkpoint: id, Kind: kind}
}

func TestOutputIsCommittedOnlyOnceItsCheckpointIsComplete(t *testing.T) {
	onBench(t, time.Now, func(b *bench) {
		b.send("ab", barrier(1, weirpb.Barrier_PERIODIC))
		b.expect("a, b, prepare 1, ack 1")
		b.send("c", nil)
		b.expect("c")
		b.task.Complete(1)
		b.expect("commit 1, sweep before 2, committed 1")
		b.send("", barrier(2, weirpb.Barrier_FINAL))
		b.expect("end, prepare 2, ack 2")
		b.task.Complete(2)
		b.expect("commit 2, committed 2")
	})
}

func TestAStoppedTaskHandlesNothingMore(t *testing.T) {
	onBench(t, time.Now, func(b *bench) {
		b.send("a", barrier(1, weirpb.Barrier_STOP))
		b.send("b", nil)
		b.task.Tick()
		b.expect("a, prepare 1, ack 1")
	})
}

func TestOnlyALatePeriodicBarrierOvertakes(t *testing.T) {
	for kind, want := range map[weirpb.Barrier_Kind]string{
		weirpb.Barrier_PERIODIC: "a, b, prepare 1, save cd, ack 1, c, d",
		weirpb.Barrier_STOP:     "a, b, c, d, prepare 1, ack 1",
	} {
		onBench(t, time.Now, func(b *bench) {
			b.onRecord = func(byte) {
				time.Sleep(overtakeAfter * 2 / 3)
				b.task.Tick()
			}
			b.task.Trigger(barrier(1, kind))
			b.send("abcd", barrier(1, kind))
			time.Sleep(time.Minute)
			b.expect(want)
		})
	}
}

func TestARecordNeverSeesAWallTimeFromBeforeItWasSent(t *testing.T) {
	// The test steps in just after a turn has read the clock.
	wall, afterReading := time.Unix(0, 0), func() {}
	now := func() time.Time {
		defer afterReading()
		return wall
	}
	onBench(t, now, func(b *bench) {
		b.onRecord = func(byte) { _ = b.write("at %d", b.op.Clock.Wall/1e6) }
		afterReading = sync.OnceFunc(func() {
			wall = time.Unix(60, 0)
			b.send("a", nil)
		})
		b.task.Tick()
		b.expect("at 60, a")
	})
}

func TestAFailureNamesItsOperatorAndEndsTheTask(t *testing.T) {
	onBench(t, time.Now, func(b *bench) {
		b.op.Parts.Where = func() string { return "key 7" }
		b.onRecord = func(record byte) {
			defer func() { _ = recover() }() // The user's code cannot swallow a failure.
			b.op.Fail(fmt.Errorf("no %c", record))
		}
		b.send("ab", nil)
		b.expect(`operator "op" (job.go:7), key 7: no a, close`)
	})
}
