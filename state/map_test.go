package state_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/weirstream/weir/state"
)

func TestReplaceKeepsAMapInOrder(t *testing.T) {
	eachSetup(t, func(t *testing.T, on setup) {
		task := newSubtask[int](newSite(t), 0, 1)
		m := state.NewMap(task.Table, keyOf[int](), spec[int]("m"))
		task.start(on, state.Source{})
		for old := range 7 {
			for key := range 7 {
				task.use(7*old + key)
				want := map[int]int{1: 1, 3: 3, 5: 5}
				for k, v := range want {
					m.Set(k, v)
				}
				m.Replace(old, key, -1)
				delete(want, old)
				want[key] = -1

				var order []int
				for k := range m.All() {
					order = append(order, k)
				}
				if got := maps.Collect(m.All()); !maps.Equal(got, want) || !slices.Equal(order, slices.Sorted(maps.Keys(want))) {
					t.Errorf("replacing %d with %d leaves %v in the order %v, want %v", old, key, got, order, want)
				}
			}
		}
	})
}
