package heap

import (
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/keygroup"
)

// A checkpoint's output waits for its files, so each checkpoint of a renewal copies only a slice of the key groups.
const (
	// A slice has about sliceBytes, or changesPerSlice times the size of a checkpoint's changes if that is more.
	sliceBytes      = 32 << 20
	changesPerSlice = 4
	// Slices grow beyond that, so that a renewal ends within maxSlices checkpoints.
	maxSlices = 32
)

// A restore has to fetch and merge each file of a chain. So a chain is renewed when it has leastFiles, or
// filesPerSlice for each slice of its renewal if that is more.
const (
	leastFiles    = 32
	filesPerSlice = 6
)

// A chain is the entry files of a snapshot. The zero chain has none, and needs a full copy.
//
// A chain is renewed when it has too many files, or too many entries that are no longer live. Slices are added to it
// until each key group has been copied once, and then all the files before the first of those slices are dropped.
// A small state, or one that changes quickly, has one slice. That is a full copy, which starts a new chain.
type chain struct {
	files []*weirpb.File
	// puts counts the entries that the files put, live or not.
	puts int
	// changeBytes is the size of the latest file of changes that this attempt has written.
	changeBytes int64
	// renewal is zero unless one is under way.
	renewal renewal
}

type renewal struct {
	// oldFiles and oldPuts are the part of the chain that the renewal replaces.
	oldFiles, oldPuts int
	// copied counts the groups that its slices have had.
	copied int
}

func (c *chain) bytes() (sum int64) {
	for _, f := range c.files {
		sum += f.Size
	}
	return sum
}

// nextSlice returns the groups that the next checkpoint should copy, from a table that has these groups and so many
// entries. It returns the zero Range if the chain needs no renewal.
func (c *chain) nextSlice(groups keygroup.Range, live int) keygroup.Range {
	count := min(1+int(c.bytes()/max(sliceBytes, changesPerSlice*c.changeBytes)), maxSlices)
	maxFiles := max(leastFiles, filesPerSlice*count)
	switch {
	case c.renewal.copied != 0:
	case len(c.files) < maxFiles && c.puts <= live*3/2:
		return keygroup.Range{}
	case len(c.files) >= 2*maxFiles || c.puts > 3*live:
		// Most of the state is gone, or the job keeps restarting. A restart ends a renewal, and leaves its slices in the chain.
		return groups
	}
	start, size := groups.Start+c.renewal.copied, (groups.End-groups.Start+count-1)/count
	return keygroup.Range{Start: start, End: min(start+size, groups.End)}
}

// add appends a file that has so many puts. The file is nil if it would have had no entries.
func (c *chain) add(file *weirpb.File, puts int) {
	if file != nil {
		c.files, c.puts = append(slices.Clip(c.files), file), c.puts+puts
	}
}

// addSlice appends the copy of the slice that nextSlice returned for a table with these groups.
func (c *chain) addSlice(slice, groups keygroup.Range, file *weirpb.File, puts int) {
	r := &c.renewal
	if r.copied == 0 {
		r.oldFiles, r.oldPuts = len(c.files), c.puts
	}
	c.add(file, puts)
	r.copied = slice.End - groups.Start
	if slice.End == groups.End {
		c.files, c.puts, c.renewal = c.files[r.oldFiles:], c.puts-r.oldPuts, renewal{}
	}
}
