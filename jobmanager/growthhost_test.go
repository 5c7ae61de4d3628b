//go:build chaos

package jobmanager

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/coordinator"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/retry"
)

// simulatedPlan has a source and a keyed task.
var simulatedPlan = &weirpb.Plan{
	Operators: []*weirpb.Operator{{Id: "read"}, {Id: "count", Task: 1}},
	Edges:     []*weirpb.Edge{{From: "read", To: "count", Routing: weirpb.Edge_KEYED}},
}

// A simulatedHost is a TaskManager of a [farm], and the JobManager's end of its stream. No message is encoded.
type simulatedHost struct {
	weirpb.JobManager_ControlServer
	farm    *farm
	id      string
	ctx     context.Context
	reports chan *weirpb.Report

	mu      sync.Mutex
	workers map[uint64]*simulatedWorker
}

type simulatedWorker struct {
	host   *simulatedHost
	id     uint64
	deploy *weirpb.Deploy
	share  checkpoint.Share
}

func (f *farm) startHost(ctx context.Context, running *sync.WaitGroup, id string) *simulatedHost {
	h := &simulatedHost{farm: f, id: id, ctx: ctx, reports: make(chan *weirpb.Report), workers: map[uint64]*simulatedWorker{}}
	running.Go(func() { _ = f.server.Control(h) })
	h.report(&weirpb.Report{Report: &weirpb.Report_Register{Register: &weirpb.Register{Protocol: weirpb.Protocol, Id: id, Platform: "linux/amd64", Slots: slotsEach}}})
	running.Go(func() {
		for retry.Sleep(ctx, 500*time.Millisecond) == nil {
			h.beat()
		}
	})
	return h
}

func (h *simulatedHost) Context() context.Context { return h.ctx }

func (h *simulatedHost) Recv() (*weirpb.Report, error) {
	select {
	case r := <-h.reports:
		return r, nil
	case <-h.ctx.Done():
		return nil, h.ctx.Err()
	}
}

func (h *simulatedHost) report(r *weirpb.Report) {
	h.farm.sent.Add(int64(proto.Size(r)))
	select {
	case h.reports <- r:
	case <-h.ctx.Done():
	}
}

func (h *simulatedHost) deployed() (workers []*simulatedWorker) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, w := range h.workers {
		workers = append(workers, w)
	}
	return workers
}

func (h *simulatedHost) beat() {
	for _, w := range h.deployed() {
		stats := &weirpb.Stats{}
		for task, subtask := range w.subtasks {
			stats.Tasks = append(stats.Tasks, &weirpb.Stats_Task{Task: task, Subtask: subtask, RecordsIn: 1 << 30, Idle: durationpb.New(time.Hour)})
		}
		w.say(&weirpb.Event{Event: &weirpb.Event_Stats{Stats: stats}})
	}
	h.report(&weirpb.Report{Report: &weirpb.Report_Heartbeat{Heartbeat: &weirpb.Heartbeat{}}})
}

// Send carries out an order.
func (h *simulatedHost) Send(order *weirpb.Order) error {
	h.farm.sent.Add(int64(proto.Size(order)))
	w, address := &simulatedWorker{host: h, id: order.Worker}, fmt.Sprint(h.id, ":", order.Worker)
	h.mu.Lock()
	if deploy := order.GetCommand().GetDeploy(); deploy != nil {
		w.deploy, w.share.Parallelism, h.workers[w.id] = deploy, len(deploy.Workers), w
		for subtask, other := range deploy.Workers {
			if other == address {
				w.share.Subtasks = append(w.share.Subtasks, subtask)
			}
		}
	}
	deployed := h.workers[w.id]
	if order.GetStop() != nil {
		delete(h.workers, w.id)
	}
	h.mu.Unlock()

	switch {
	case order.GetStart() != nil:
		w.say(&weirpb.Event{Event: &weirpb.Event_Ready{Ready: &weirpb.Ready{Protocol: weirpb.Protocol, Plan: simulatedPlan, Address: address}}})
	case order.GetStop() != nil:
		h.report(&weirpb.Report{Worker: w.id, Report: &weirpb.Report_Exited{Exited: &weirpb.Exited{}}})
	case deployed != nil:
		deployed.obey(order.GetCommand())
	}
	return nil
}

func (w *simulatedWorker) say(event *weirpb.Event) {
	w.host.report(&weirpb.Report{Worker: w.id, Report: &weirpb.Report_Event{Event: event}})
}

// subtasks yields the task and the index of each.
func (w *simulatedWorker) subtasks(yield func(task, subtask uint32) bool) {
	for _, operator := range simulatedPlan.Operators {
		for _, subtask := range w.share.Subtasks {
			if !yield(operator.Task, uint32(subtask)) {
				return
			}
		}
	}
}

func (w *simulatedWorker) obey(command *weirpb.Command) {
	if command.GetDeploy() != nil {
		w.say(&weirpb.Event{Event: &weirpb.Event_Running{Running: &weirpb.Running{}}})
	}
	if command.GetDeploy() != nil || command.GetComplete() != 0 {
		w.say(&weirpb.Event{Event: &weirpb.Event_Committed{Committed: command.GetComplete()}})
		w.host.farm.committed.Add(1)
	}
	if barrier := command.GetTrigger(); barrier != nil {
		for task, subtask := range w.subtasks {
			w.save(barrier.Checkpoint, task, subtask)
		}
	}
}

// save stores a part: with two splits for a source, and with a list of twenty files for a keyed subtask.
func (w *simulatedWorker) save(id uint64, task, subtask uint32) {
	saved := &weirpb.OperatorSnapshot{Operator: simulatedPlan.Operators[task].Id}
	if task == 0 {
		split := &weirpb.OperatorState_Item{Key: []byte("orders"), Index: subtask, Value: make([]byte, 16)}
		saved.States = []*weirpb.OperatorState{{Name: "splits", Items: []*weirpb.OperatorState_Item{split, split}}}
	} else {
		saved.Keyed = &weirpb.KeyedSnapshot{Files: slices.Repeat([]*weirpb.File{w.deploy.Marker}, 20)}
	}
	part, folder := &weirpb.Part{Subtask: subtask, Operators: []*weirpb.OperatorSnapshot{saved}}, storage.Sub(w.host.farm.folders, w.deploy.Storage.Folder)
	f, err := checkpoint.WritePart(w.host.ctx, folder, checkpoint.FileName(id, w.deploy.Attempt, fmt.Sprint("task", task, "-", subtask)), part)
	if err == nil {
		w.say(&weirpb.Event{Event: &weirpb.Event_Ack{Ack: &weirpb.Ack{
			Checkpoint: id, Task: task, Subtask: subtask, Part: f,
			Needs: coordinator.NeedsOf(append(checkpoint.FilesOf(part), f)), Outline: checkpoint.OutlineOf(part, f),
		}}})
	}
}
