package task

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/copies"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/internal/stateread"
	"github.com/weirstream/weir/network"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/state/heap"
)

// onKeyedBench is onBench for an operator that appends each record to a list, under the key "k".
func onKeyedBench(t *testing.T, test func(*bench)) {
	synctest.Test(t, func(t *testing.T) {
		b, store := &bench{T: t, sender: network.NewOutlet(func() {})}, storage.Memory()
		compiled := plan.Compile(&weirpb.Plan{
			Operators: []*weirpb.Operator{{Id: "in"}, {Id: "op", Task: 1}},
			Edges:     []*weirpb.Edge{{From: "in", To: "op", Routing: weirpb.Edge_KEYED}},
		})
		setUp := func(_ *plan.Task, add func(string) *Operator) {
			b.op = add("op")
			table := state.NewTable(b.op.Place.Groups(), b.op.Clock, b.op.Fail)
			b.op.Parts.Inputs, b.op.Parts.State = []Input{b}, table
			keyCodec, _ := codec.KeyFor[string]()
			elements, _ := codec.For[[]byte]()
			keys, list := state.NewKeys(table, keyCodec), state.NewList(table, state.Spec[[]byte]{Name: "list", Codec: elements})
			b.onRecord = func(byte) {
				keys.Resolve([]string{"k"})
				keys.Select(0)
				list.Append(make([]byte, stateread.MaxAnswerBytes/3))
				keys.Deselect()
			}
		}
		report := func(from *Task, event *weirpb.Event) {
			if event.GetOutputWaits() != nil {
				_ = b.write("ask")
			}
			b.report(from, event)
		}
		b.task = NewSlot(&Env{
			Graph: &Graph{Plan: compiled, SetUp: setUp}, Attempt: 1, Parallelism: 1, NewBackend: heap.New, ScratchDir: t.TempDir(),
			Storage: store, Copies: copies.New(store, t.TempDir(), nil), Now: time.Now, Log: zap.NewNop(), Report: report,
		}, 0)[1]
		network.Join(b.sender, b.task.Gate(), 0)
		b.task.SetUp()
		var running sync.WaitGroup
		running.Go(func() { b.task.Execute(t.Context()) })
		t.Cleanup(running.Wait)
		b.expect("running, committed 0")
		test(b)
	})
}

func (b *bench) read(key string, final bool) (elements int, err error) {
	answer, err := b.task.Read(b.Context(), &weirpb.ReadKeysRequest{State: "list", Keys: [][]byte{[]byte(key)}, Final: final})
	if err != nil {
		return 0, err
	}
	return len(answer.Keys[0].Entries), nil
}

// readFinal starts a final read, and returns what reports whether it has been answered with so many elements.
func (b *bench) readFinal(want int) (answered func() bool) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		if got, err := b.read("k", true); got != want || err != nil {
			b.Errorf("the final answer has %d elements, want %d: %v", got, want, err)
		}
	}()
	return func() bool {
		synctest.Wait()
		select {
		case <-done:
			return true
		default:
			return false
		}
	}
}

func TestAFinalAnswerWaitsForACheckpointThatCameAfterIt(t *testing.T) {
	onKeyedBench(t, func(b *bench) {
		b.task.Trigger(barrier(1, weirpb.Barrier_PERIODIC))
		b.send("a", barrier(1, weirpb.Barrier_PERIODIC))
		b.expect("a, ack 1")
		b.send("b", nil)
		b.expect("b")
		answered := b.readFinal(2)
		b.expect("")
		b.task.Complete(1)
		b.expect("committed 1")
		if answered() {
			b.Fatal("checkpoint 1 does not have the second record")
		}
		time.Sleep(leastRest + 1)
		b.task.Tick()
		b.expect("ask")
		b.send("", barrier(2, weirpb.Barrier_STOP))
		b.expect("ack 2")
		afterStop := b.readFinal(2)
		if answered() || afterStop() {
			b.Fatal("checkpoint 2 is not complete")
		}
		b.task.Complete(2)
		if !answered() || !afterStop() {
			b.Fatal("checkpoint 2 covers both answers")
		}
	})
}

func TestReadsPastALimitAreRefused(t *testing.T) {
	onKeyedBench(t, func(b *bench) {
		refused := func(key string, final bool, want error) {
			b.Helper()
			if _, err := b.read(key, final); !errors.Is(err, want) {
				b.Fatalf("got %v, want %v", err, want)
			}
		}
		b.send("abc", nil)
		b.expect("a, b, c")
		refused("k", false, stateread.ErrTooLarge)

		synctest.Wait()
		b.task.readers.credit = -time.Second
		refused("other", false, errReadShareUsed)
		time.Sleep(readShare*time.Second + time.Millisecond)
		refused("other", false, nil)

		synctest.Wait()
		b.task.readers.waitingBytes = maxWaitingBytes
		refused("other", true, errTooManyWaiting)

		synctest.Wait()
		stuck := make(chan struct{})
		b.onRecord = func(byte) { <-stuck }
		b.send("d", nil)
		synctest.Wait()
		gone, cancel := context.WithCancel(b.Context())
		cancel()
		for range maxQueuedReads {
			_, _ = b.task.Read(gone, &weirpb.ReadKeysRequest{})
		}
		refused("other", false, errReadQueueFull)
		close(stuck)
		b.expect("d")
		refused("other", false, nil)
	})
}
