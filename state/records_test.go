package state_test

import (
	"fmt"
	"testing"

	"github.com/weirstream/weir/state"
)

type shopper struct {
	Orders          int64
	LastOrder, City string
}

type shoppers struct {
	*subtask[string]
	value *state.Value[shopper]
}

func startShoppers(s *site, on setup, from state.Source) shoppers {
	task := newSubtask[string](s, 0, 1)
	value := state.NewValue(task.Table, spec[shopper]("shopper"))
	task.start(on, from)
	return shoppers{task, value}
}

func TestUpdatingAStructAllocatesOnlyItsStrings(t *testing.T) {
	s := startShoppers(newSite(t), onHeap, state.Source{})
	s.use("a customer")
	s.value.Set(shopper{1, "order-1", "Lisbon"})
	allocations := testing.AllocsPerRun(20, func() {
		before, _ := s.value.Get()
		s.value.Set(shopper{before.Orders + 1, "order-2", "Dublin"})
	})
	if allocations > 1 {
		t.Errorf("a Get and a Set allocate %v times, want 1", allocations)
	}
}

func TestUpdatingAStructChangesNoCheckpointOrEarlierCopy(t *testing.T) {
	eachSetup(t, func(t *testing.T, on setup) {
		s, want := startShoppers(newSite(t), on, state.Source{}), shopper{1, "order-1", "Lisbon"}
		s.use("a customer")
		s.value.Set(want)
		earlier, _ := s.value.Get()
		frozen := s.freeze()
		s.use("a customer")
		s.value.Set(shopper{2, "order-2", "Dublin"})
		s.value.Set(shopper{3, "order-3", "Berlin"})
		saved, _ := s.upload(frozen)

		restored := startShoppers(s.site, on, saved)
		restored.use("a customer")
		if got, _ := restored.value.Get(); got != want || earlier != want {
			t.Errorf("the checkpoint has %v and the earlier copy is %v, want %v", got, earlier, want)
		}
	})
}

// BenchmarkShoppers has keys that are too long to be kept inline, and values with strings.
func BenchmarkShoppers(b *testing.B) {
	const keys, keyBytes = 250_000, len("cust-0000000")
	var text []byte
	for i := range keys {
		text = fmt.Appendf(text, "cust-%07d", i)
	}
	names, pick := string(text), among(keys)
	key := func(random uint64) string { return names[int(pick(random))*keyBytes:][:keyBytes] }
	benchRecords(b, 600<<20, key, func(task *subtask[string]) (func(int), func()) {
		value := state.NewValue(task.Table, spec[shopper]("shopper"))
		return func(int) {
			before, _ := value.Get()
			value.Set(shopper{before.Orders + 1, "0123456789abcdef", "Manchester"})
		}, func() {}
	})
}
