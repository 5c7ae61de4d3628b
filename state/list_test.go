package state_test

import (
	"slices"
	"testing"
	"time"

	"github.com/weirstream/weir/state"
)

// A checkpoint tells a list's new elements by their count, which the sweep must keep right.
func TestAListThatExpiresAtItsStartKeepsItsNewElements(t *testing.T) {
	const length = 20
	eachSetup(t, func(t *testing.T, on setup) {
		for _, saved := range []int{0, 1, 3, 10} {
			site := newSite(t)
			start := func(from state.Source, now int64) (*subtask[int], *state.List[int]) {
				sub, log := newSubtask[int](site, 0, 1), spec[int]("log")
				log.TTL, sub.clock.Wall = length*time.Microsecond, now
				list := state.NewList(sub.Table, log)
				sub.start(on, from)
				return sub, list
			}
			sub, list := start(state.Source{}, 0)
			var all []int
			for n := range length {
				if n == saved {
					save(sub)
				}
				sub.clock.Wall, all = int64(n), append(all, n)
				sub.use(1)
				list.Append(n)
			}
			sub.keys.Deselect()
			sub.clock.Wall = length + 2
			sub.Tick()
			if sub.Size() != length-3 {
				t.Fatalf("the sweep left %d elements", sub.Size())
			}

			sub, list = start(save(sub), length+2)
			sub.use(1)
			if got := slices.Collect(list.All()); !slices.Equal(got, all[3:]) {
				t.Errorf("with %d elements saved before the sweep, the list came back as %v", saved, got)
			}
		}
	})
}
