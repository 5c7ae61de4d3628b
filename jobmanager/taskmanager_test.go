package jobmanager

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/codec"
)

// A fakeTaskManager speaks the real protocol for workers that only save a part
// at each barrier. Their arguments say how they behave:
//
//	state=NAME  declare this state
//	no-job      exit without a plan
//	mistake     fail to plan
//	no-input    fail for good when deployed
//	panic       fail when deployed
//	no-commit   fail for good at the first commit
//	keyed       declare the keyed state "value"
//	two-tries   declare a restart policy of two attempts in an hour
type fakeTaskManager struct {
	machine
	node   *node
	mu     sync.Mutex
	stream weirpb.JobManager_ControlClient
	// workers holds each one's arguments, and deployed those that have had their Deploy.
	workers  map[uint64][]string
	deployed map[uint64]*weirpb.Deploy
	latest   *weirpb.Deploy
	// rolledBack holds what each Deploy of a rollback started from.
	rolledBack []*weirpb.Deploy_Restore
}

// A machine is where a fakeTaskManager runs.
type machine struct {
	id, address string
	instance    uint64
	// flaw, if set, is how each worker fails when deployed.
	flaw *weirpb.Failure
}

func (n *node) register(ctx context.Context, m machine) (weirpb.JobManager_ControlClient, error) {
	stream := must(n.Control(ctx))
	register := &weirpb.Register{Protocol: weirpb.Protocol, Id: m.id, Instance: m.instance, Platform: "linux/amd64", Slots: 2}
	_ = stream.Send(&weirpb.Report{Report: &weirpb.Report_Register{Register: register}})
	_, err := stream.Recv()
	return stream, err
}

func (n *node) addTaskManager() *fakeTaskManager { return n.addMachine(machine{id: "fake"}) }

func (n *node) addMachine(m machine) *fakeTaskManager {
	ctx, cancel := context.WithCancel(context.Background())
	t := &fakeTaskManager{
		machine: m, node: n, stream: must(n.register(ctx, m)), workers: make(map[uint64][]string), deployed: make(map[uint64]*weirpb.Deploy),
	}
	var running sync.WaitGroup
	running.Go(func() {
		for order, err := t.stream.Recv(); err == nil; order, err = t.stream.Recv() {
			t.obey(ctx, order)
		}
	})
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			t.beat()
		}
	})
	n.Cleanup(func() {
		cancel()
		running.Wait()
	})
	return t
}

func (t *fakeTaskManager) latestDeploy() *weirpb.Deploy {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.latest
}

func (t *fakeTaskManager) rollbacks() []*weirpb.Deploy_Restore {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.rolledBack)
}

func (t *fakeTaskManager) beat() {
	t.mu.Lock()
	defer t.mu.Unlock()
	_ = t.stream.Send(&weirpb.Report{Report: &weirpb.Report_Heartbeat{Heartbeat: &weirpb.Heartbeat{}}})
	for id := range t.deployed {
		t.say(id, &weirpb.Event{Event: &weirpb.Event_Stats{Stats: &weirpb.Stats{}}})
	}
}

func (t *fakeTaskManager) say(id uint64, event *weirpb.Event) {
	_ = t.stream.Send(&weirpb.Report{Worker: id, Report: &weirpb.Report_Event{Event: event}})
}

func (t *fakeTaskManager) fail(id uint64, kind weirpb.Failure_Kind, message string) {
	t.say(id, &weirpb.Event{Event: &weirpb.Event_Failure{Failure: &weirpb.Failure{Kind: kind, Message: message}}})
}

func (t *fakeTaskManager) exit(id uint64, exited *weirpb.Exited) {
	delete(t.workers, id)
	delete(t.deployed, id)
	_ = t.stream.Send(&weirpb.Report{Worker: id, Report: &weirpb.Report_Exited{Exited: exited}})
}

func (t *fakeTaskManager) obey(ctx context.Context, order *weirpb.Order) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch o := order.Order.(type) {
	case *weirpb.Order_Start:
		t.start(order.Worker, o.Start.Args)
	case *weirpb.Order_Stop:
		t.exit(order.Worker, &weirpb.Exited{})
	case *weirpb.Order_Command:
		t.command(ctx, order.Worker, o.Command)
	case *weirpb.Order_Query:
		answer := &weirpb.Answer{Id: o.Query.Id, Data: []byte(o.Query.GetLog().GetRun() + o.Query.GetProfile().GetKind())}
		_ = t.stream.Send(&weirpb.Report{Report: &weirpb.Report_Answer{Answer: answer}})
	}
}

func (t *fakeTaskManager) start(id uint64, args []string) {
	t.workers[id] = args
	operator := &weirpb.Operator{Id: "op"}
	for _, arg := range args {
		if name, ok := strings.CutPrefix(arg, "state="); ok {
			operator.States = append(operator.States, &weirpb.State{Name: name, Kind: weirpb.State_RAW})
		}
	}
	switch {
	case slices.Contains(args, "no-job"):
		t.exit(id, &weirpb.Exited{Reason: "exit status 2", Stderr: "hello\npanic: oh no\n\ngoroutine 1 [running]:\nmain.main()"})
	case slices.Contains(args, "mistake"):
		t.fail(id, weirpb.Failure_FATAL, "main.go:7: no codec for chan int")
	default:
		plan := &weirpb.Plan{Name: "planned", Operators: []*weirpb.Operator{operator}}
		if slices.Contains(args, "keyed") {
			operator.KeySchema = must(codec.KeyFor[string]()).Schema().String()
			operator.States = []*weirpb.State{{Name: "value", Kind: weirpb.State_VALUE, ValueSchema: must(codec.For[int]()).Schema().String()}}
		}
		if slices.Contains(args, "two-tries") {
			plan.RestartPolicy = &weirpb.RestartPolicy{Attempts: 2, WithinMicros: time.Hour.Microseconds()}
		}
		t.say(id, &weirpb.Event{Event: &weirpb.Event_Ready{Ready: &weirpb.Ready{Protocol: weirpb.Protocol, Plan: plan, Address: cmp.Or(t.address, t.id)}}})
	}
}

func (t *fakeTaskManager) command(ctx context.Context, id uint64, command *weirpb.Command) {
	switch c := command.Command.(type) {
	case *weirpb.Command_Deploy:
		t.deployed[id], t.latest = c.Deploy, c.Deploy
		if c.Deploy.Restore.GetRolledBack() {
			t.rolledBack = append(t.rolledBack, c.Deploy.Restore)
		}
		switch {
		case t.flaw != nil:
			t.say(id, &weirpb.Event{Event: &weirpb.Event_Failure{Failure: t.flaw}})
		case slices.Contains(t.workers[id], "no-input"):
			t.fail(id, weirpb.Failure_FATAL, "in.txt: no such file")
		case slices.Contains(t.workers[id], "panic"):
			t.fail(id, weirpb.Failure_JOB, "panic in op")
		default:
			t.say(id, &weirpb.Event{Event: &weirpb.Event_Running{Running: &weirpb.Running{}}})
			t.say(id, &weirpb.Event{Event: &weirpb.Event_Committed{}})
		}
	case *weirpb.Command_Trigger:
		t.save(ctx, id, c.Trigger.Checkpoint)
	case *weirpb.Command_Complete:
		if slices.Contains(t.workers[id], "no-commit") {
			t.fail(id, weirpb.Failure_FATAL, "no such table")
			return
		}
		t.say(id, &weirpb.Event{Event: &weirpb.Event_Committed{Committed: c.Complete}})
	}
}

func (t *fakeTaskManager) save(ctx context.Context, id, barrier uint64) {
	d := t.deployed[id]
	folder := storage.Sub(t.node.storage, d.Storage.Folder)
	for subtask := range uint32(len(d.Workers)) {
		saved := &weirpb.OperatorSnapshot{Operator: "op", States: []*weirpb.OperatorState{{Name: "a", Items: []*weirpb.OperatorState_Item{{Value: []byte("12345")}}}}}
		if !slices.Contains(t.workers[id], "state=a") {
			saved.States = nil
		}
		name := checkpoint.FileName(barrier, d.Attempt, "part-"+string('0'+rune(subtask)))
		if part, err := checkpoint.WritePart(ctx, folder, name, &weirpb.Part{Subtask: subtask, Operators: []*weirpb.OperatorSnapshot{saved}}); err == nil {
			ack := &weirpb.Ack{Checkpoint: barrier, Subtask: subtask, Part: part, Needs: []*weirpb.File{part}}
			if slices.Contains(t.workers[id], "large") {
				ack.StateBytes = 1 << 30
			}
			t.say(id, &weirpb.Event{Event: &weirpb.Event_Ack{Ack: ack}})
		}
	}
}
