package state

import (
	"runtime"
	"runtime/debug"
	"sync"

	"github.com/weirstream/weir/state/entries"
)

// A large restore spends a third of its time in page faults and in garbage collections that find no garbage. This
// file spares it both. Go's heap belongs to the whole process, so all tables share what follows.

const (
	// largeRestore is the size of files from which that is worth the trouble.
	largeRestore = 64 << 20
	// The heap is made ready for up to mostSubtasks subtasks of the same size, since a worker may restore several at once.
	mostSubtasks = 4
	heapPiece    = 32 << 20
)

var heapGrowth struct {
	sync.Mutex
	extended bool
	// restores counts the large restores under way, and gcPercent is the collector's setting from before them.
	restores, gcPercent int
}

// expectGrowth prepares Go's heap for the entries of a snapshot. Call the result once they are in the table.
func (t *Table) expectGrowth(from Source) (grown func()) {
	var own, all int64
	for _, s := range from.Snapshots {
		groups := entries.GroupsOf(s.GetGroups())
		shared := groups.Intersect(t.groups)
		for _, f := range s.GetFiles() {
			all += f.Size
			own += f.Size / int64(max(groups.End-groups.Start, 1)) * int64(shared.End-shared.Start)
		}
	}
	// A conversion leaves garbage, and so needs the collector.
	if own < largeRestore || !t.keepsEntriesOf(from) {
		return func() {}
	}
	g := &heapGrowth
	g.Lock()
	defer g.Unlock()
	if g.restores == 0 {
		g.gcPercent = debug.SetGCPercent(-1) // The memory limit still holds.
	}
	g.restores++
	if !g.extended {
		g.extended = true
		// In memory, entries take about a third more than in their files.
		extendHeap(min(min(all, mostSubtasks*own)/3*4, debug.SetMemoryLimit(-1)/2))
	}
	return func() {
		g.Lock()
		defer g.Unlock()
		g.restores--
		if g.restores == 0 {
			debug.SetGCPercent(g.gcPercent)
		}
	}
}

// extendHeap adds free addresses to Go's heap, and asks for huge pages under them. They take no memory until they are used.
func extendHeap(bytes int64) {
	// Go clears all of an allocation if any of its addresses were used before, so one large allocation might take memory.
	pieces := make([][]slot, bytes/heapPiece)
	for i := range pieces {
		pieces[i] = make([]slot, heapPiece/slotBytes)
		preferHugePages(pieces[i])
	}
	clear(pieces)
	runtime.GC()
}
