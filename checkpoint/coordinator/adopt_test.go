package coordinator_test

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/coordinator"
	"github.com/weirstream/weir/internal/plan"
)

// The attempt's first checkpoint is 10, and the new leader's term is 7.
func TestAdopt(t *testing.T) {
	const periodic, stop = weirpb.Barrier_PERIODIC, weirpb.Barrier_STOP
	barrier := func(id uint64, kind weirpb.Barrier_Kind) *weirpb.Barrier {
		return &weirpb.Barrier{Checkpoint: id, Kind: kind}
	}
	// at describes a running worker by its last trigger, what it has committed, and the subtasks that have acknowledged that trigger.
	at := func(trigger *weirpb.Barrier, committed uint64, acked ...uint32) *weirpb.Survivor {
		s := &weirpb.Survivor{Running: true, Trigger: trigger, Complete: committed, Committed: &committed}
		for _, subtask := range acked {
			s.Acks = append(s.Acks, &weirpb.Ack{Checkpoint: trigger.Checkpoint, Subtask: subtask, Part: &weirpb.File{Name: fmt.Sprint("part-", subtask)}})
		}
		return s
	}
	restored, ten, eleven, tenStop := barrier(8, stop), barrier(10, periodic), barrier(11, periodic), barrier(10, stop)
	full := at(ten, 0, 1)
	full.StageFull = true
	for name, c := range map[string]struct {
		recorded *weirpb.Barrier
		workers  [2]*weirpb.Survivor
		want     string
	}{
		"still restoring":         {restored, [...]*weirpb.Survivor{{}, at(nil, 0)}, "pause false"},
		"half triggered":          {restored, [...]*weirpb.Survivor{at(ten, 0), at(nil, 0)}, "pause false, barrier 10 PERIODIC"},
		"half announced":          {ten, [...]*weirpb.Survivor{at(ten, 10, 0), at(ten, 0, 1)}, "complete 10, pause false"},
		"a stage is full":         {ten, [...]*weirpb.Survivor{at(ten, 10, 0), full}, "complete 10, pause true"},
		"stopped and committed":   {tenStop, [...]*weirpb.Survivor{at(tenStop, 10, 0), at(tenStop, 10, 1)}, "complete 10, pause false, ended"},
		"the record is behind":    {ten, [...]*weirpb.Survivor{at(eleven, 11, 0), at(eleven, 10, 1)}, "a worker has heard that checkpoint 11 is complete, which the job's record lacks"},
		"the record is far ahead": {eleven, [...]*weirpb.Survivor{at(ten, 10, 0), at(ten, 10, 1)}, "a worker is at checkpoint 10, and the job's record at 11"},
		"acknowledged": {
			ten, [...]*weirpb.Survivor{at(eleven, 10, 0), at(eleven, 10, 1)},
			"complete 10, pause false, barrier 11 PERIODIC, store chk-11-3/manifest-7 of part-0 part-1",
		},
	} {
		now := time.Unix(1000, 0)
		attempt := coordinator.Attempt{
			Number: 3, Term: 7, Plan: plan.Compile(&weirpb.Plan{Operators: []*weirpb.Operator{{}}}), Parallelism: 2, Workers: 2,
			First: 10, Restored: c.recorded, Interval: 5 * time.Second,
		}
		adopted, err := coordinator.Adopt(attempt, &weirpb.Completed{Barrier: c.recorded, Triggered: timestamppb.New(now)}, c.workers[:], now)
		got := fmt.Sprint(err)
		if err == nil {
			got = (&reading{Coordinator: adopted, now: now}).actions()
		}
		if got != c.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
