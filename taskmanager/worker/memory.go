package worker

import (
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/state/pebble"
)

// Shares of a worker's memory on the Pebble backend, in percent. The rest is for
// operators, the program itself and the garbage collector.
const (
	pebbleShare  = 60
	channelShare = 10
)

// softLimit returns the size at which the garbage collector of a worker starts to work harder.
func softLimit(init *weirpb.Init, backend weirpb.Backend) int64 {
	if backend == weirpb.Backend_PEBBLE {
		return init.Memory / 100 * 90 // Go does not count the program's code, and overshoots a little.
	}
	// Heap state may fill the host, but garbage must not be what gets the worker killed.
	return init.HostLimit / 100 * 85
}

// usePebble gives the tasks the Pebble backend, and divides the worker's memory among their backends and channels.
func (a *Attempt) usePebble() {
	var backends, channels int64
	for _, t := range a.tasks {
		if slices.ContainsFunc(a.Graph.Plan.Operators, func(o *weirpb.Operator) bool { return int(o.Task) == t.Number && o.KeySchema != "" }) {
			backends++
		}
		if t.Gate != nil {
			channels += int64(t.Gate.Channels())
		}
	}
	pool := a.Memory / 100 * pebbleShare
	a.env.NewBackend, a.env.Memory = pebble.NewPool(pool).New, pool/max(backends, 1)
	for _, t := range a.tasks {
		if t.Gate != nil {
			t.Gate.LimitChannels(a.Memory / 100 * channelShare / channels)
		}
	}
}
