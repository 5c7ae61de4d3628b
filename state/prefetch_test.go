package state_test

import (
	"testing"
	"time"

	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/state/entries"
)

// A spyStore may have any key, and has none. It counts the lookups of each state.
type spyStore struct {
	state.Store
	seeks map[string]int
}

func (s spyStore) MayHave(_ [][]byte, may []bool) {
	for i := range may {
		may[i] = true
	}
}

func (s spyStore) Tick() error { return nil }

func (s spyStore) Seek(from []byte, _ func(*entries.Entry) bool) error {
	address, _ := entries.ParseAddress(from)
	s.seeks[string(address.State)]++
	return nil
}

func TestOnlyWhatHandlersReadIsFetchedBeforehand(t *testing.T) {
	const runs, learning = 20, 5
	task, store := newSubtask[int](newSite(t), 0, 1), spyStore{seeks: map[string]int{}}
	read, written := state.NewValue(task.Table, spec[int]("read")), state.NewMap(task.Table, keyOf[int](), spec[int]("written"))
	task.Attach(store, 1<<30, 1<<30, false)
	duringHandlers := 0
	task.each(runs*state.MaxRun, func(i int) int { return i }, func(i int) {
		before := store.seeks["read"]
		read.Get()
		written.Set(i, i)
		duringHandlers += store.seeks["read"] - before
	}, func() {})
	if store.seeks["read"] != runs*state.MaxRun || store.seeks["written"] != 0 || duringHandlers > learning*state.MaxRun {
		t.Fatalf("the store got the lookups %v, %d of them from handlers", store.seeks, duringHandlers)
	}
}

func TestAnEntryThatWasSetWithoutAFetchIsSwept(t *testing.T) {
	task, expiring := newSubtask[int](newSite(t), 0, 1), spec[int]("m")
	expiring.TTL = time.Microsecond
	m := state.NewMap(task.Table, keyOf[int](), expiring)
	task.Attach(spyStore{seeks: map[string]int{}}, 1<<30, 1<<30, false)
	task.use(1)
	m.Set(1, 1)
	task.keys.Deselect()
	task.clock.Wall++
	task.Tick()
	if task.Size() != 0 {
		t.Fatalf("%d entries are in memory", task.Size())
	}
}
