package worker

import (
	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/state/pebble"
)

// Shares of a worker's budget on the Pebble backend, in percent. The rest is for
// operators, the program itself and the garbage collector.
const (
	pebbleShare  = 60
	channelShare = 10
	// Go does not count the program's code toward its soft limit, and overshoots that a little.
	softLimitShare = 90
)

// heapLimitShare is the soft limit on the heap backend, in percent of what the host allows.
// State may fill the host, but garbage must not be what gets the worker killed.
const heapLimitShare = 85

// leastKeyedMemory is what a worker takes for each keyed subtask on Pebble, even if its
// share is less. An empty database needs 300 KiB, so with less it would do little but collect garbage.
const leastKeyedMemory = 2 << 20

// usePebble gives the tasks the Pebble backend, and divides the worker's memory among
// their backends and channels. It returns the soft limit for the garbage collector.
func (a *Attempt) usePebble() (softLimit int64) {
	var backends, channels int64
	for _, t := range a.tasks {
		if t.Plan().Head().Keyed() {
			backends++
		}
		if gate := t.Gate(); gate != nil {
			channels += int64(gate.Channels())
		}
	}
	budget := max(a.Memory, backends*leastKeyedMemory)
	forState := budget / 100 * pebbleShare
	pool := pebble.NewPool(forState)
	a.env.NewBackend, a.env.Memory = pool.New, forState/max(backends, 1)
	for _, t := range a.tasks {
		if gate := t.Gate(); gate != nil {
			gate.LimitChannels(budget / 100 * channelShare / channels)
		}
	}
	return budget/100*softLimitShare - pool.OffHeap()
}

// divideMemory chooses the backend, and sets the limits that go with it.
func (a *Attempt) divideMemory() {
	softLimit := a.HostLimit / 100 * heapLimitShare
	if a.Deploy.Backend == weirpb.Backend_PEBBLE {
		softLimit = a.usePebble()
	}
	if a.SetMemoryLimit != nil && softLimit > 0 {
		a.SetMemoryLimit(softLimit)
	}
}
