package taskmanager

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
)

const (
	memoryCheckInterval = 100 * time.Millisecond
	// Both are in percent of the host's memory. maxBudgetPercent is the most that --memory may be, and limitPercent
	// is the use at which a worker is ended.
	maxBudgetPercent = 75
	limitPercent     = 90
	// followerPercent is the use at which followers are ended, in percent of that limit.
	followerPercent = 90
)

var errCrowdedOut = errors.New("it was a follower, and the host's memory is needed for running jobs")

// memoryGuard makes sure that when the host runs out of memory, the worker that caused it is the process that
// ends.
//
// A worker may use more than its share, as heap state does, while the host has room.
// When the host is nearly full, the guard ends the worker that is furthest past its
// share. The kernel may strike first, if other programs fill the host or a worker grows
// very fast. So the guard also tells the kernel which workers to end before the others.
//
// Followers only save time, so they are ended first, and before the host is that full.
type memoryGuard struct {
	// budget is the memory that the workers' shares are taken from. limit is the most that the workers and the
	// daemon may use together.
	budget, limit int64

	mu      sync.Mutex
	tenants map[*tenant]bool
}

// A tenant is a worker process that the guard watches.
type tenant struct {
	pid   int
	share int64
	kill  func(reason error)
	// follows reports whether the worker is a follower just now.
	follows func() bool

	// The guard's lock protects the rest.
	used   int64
	excess *weirpb.MemoryExcess
	killed bool
	// exposed says that the kernel has been told to end the worker before others.
	exposed bool
}

func newMemoryGuard(budget, hostMemory int64) *memoryGuard {
	return &memoryGuard{budget: budget, limit: hostMemory / 100 * limitPercent, tenants: make(map[*tenant]bool)}
}

func (g *memoryGuard) add(t *tenant) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.tenants[t] = true
	rankForOOMKiller(t.pid, false)
}

func (g *memoryGuard) remove(t *tenant) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.tenants, t)
}

// excessOf returns nil unless the worker is past its share, and all together are past the budget.
func (g *memoryGuard) excessOf(t *tenant) *weirpb.MemoryExcess {
	g.mu.Lock()
	defer g.mu.Unlock()
	return t.excess
}

func (g *memoryGuard) run(ctx context.Context) {
	ticker := time.NewTicker(memoryCheckInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			g.check()
		case <-ctx.Done():
			return
		}
	}
}

func (g *memoryGuard) check() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.tenants) == 0 {
		return
	}
	total := privateMemory(os.Getpid())
	var greediest, follower *tenant
	for t := range g.tenants {
		if t.killed {
			continue // Its memory is about to be free, so no other worker must die for it.
		}
		t.measure()
		total += t.used
		if greediest == nil || t.used-t.share > greediest.used-greediest.share {
			greediest = t
		}
		if t.follows() && (follower == nil || t.used > follower.used) {
			follower = t
		}
	}
	for t := range g.tenants {
		t.excess = nil
		if t.used > t.share && total > g.budget {
			t.excess = &weirpb.MemoryExcess{Used: t.used, Share: t.share, HostUsed: total, HostLimit: g.limit}
		}
	}
	switch {
	case follower != nil && total > g.limit/100*followerPercent:
		follower.killed = true
		follower.kill(errCrowdedOut)
	case greediest != nil && total > g.limit:
		greediest.killed = true
		greediest.kill(fmt.Errorf("the host ran out of memory, and %s", greediest.describeUse()))
	}
}

func (t *tenant) measure() {
	used := privateMemory(t.pid)
	if used == 0 {
		return // It has exited, and its last figure may explain why.
	}
	if exposed := used > t.share || t.follows(); exposed != t.exposed {
		t.exposed = exposed
		rankForOOMKiller(t.pid, exposed)
	}
	t.used = used
}

func (t *tenant) describeUse() string {
	return fmt.Sprintf("this worker had %d MiB where its share is %d MiB: keep large state on disk with `--backend pebble`, or spread it over more TaskManagers",
		t.used>>20, t.share>>20)
}
