package state

import (
	"runtime/debug"
	"sync"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/state/entries"
)

// largeRestore is the size of files from which a restore pauses the garbage collector.
const largeRestore = 64 << 20

// collector is shared by all tables, since Go has one garbage collector for the whole process.
var collector struct {
	sync.Mutex
	// pauses counts the large restores under way, and percent is the collector's setting from before them.
	pauses, percent int
}

// pauseCollector spares a large restore the collections that its growing heap would start, and that would find no
// garbage. Go's memory limit still holds. Call it once the first entry has come, since a download may take any time
// while other tasks make garbage. Call the result once the entries are in the table.
func (t *Table) pauseCollector(from Source) (resume func()) {
	var bytes int64
	for _, s := range t.overlapping(from) {
		if s.Format != weirpb.KeyedSnapshot_ENTRIES {
			return func() {} // Each block that is read from a database is garbage.
		}
		groups := entries.GroupsOf(s.Groups)
		own := groups.Intersect(t.groups)
		for _, f := range s.Files {
			bytes += f.Size / int64(max(groups.End-groups.Start, 1)) * int64(own.End-own.Start)
		}
	}
	// A conversion does leave garbage.
	if bytes < largeRestore || !t.keepsEntriesOf(from) {
		return func() {}
	}
	collector.Lock()
	defer collector.Unlock()
	if collector.pauses == 0 {
		collector.percent = debug.SetGCPercent(-1)
	}
	collector.pauses++
	return func() {
		collector.Lock()
		defer collector.Unlock()
		collector.pauses--
		if collector.pauses == 0 {
			debug.SetGCPercent(collector.percent)
		}
	}
}
