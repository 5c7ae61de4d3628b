package file

import (
	"fmt"

	"github.com/zeebo/xxh3"

	"github.com/weirstream/weir/format"
)

// Position is how far a part of a file has been read. Snapshots hold it, so its fields may be added to, and never changed.
//
// In a [Table], a part has the blocks that start within it. Offset and Summed are where the latest block starts,
// Lines counts the rows from the start of the file, and Tail is the table's fingerprint.
type Position struct {
	// Path and Stamp are the file's as it was last seen.
	Path  string
	Stamp Stamp
	// From and Until bound the part: it has the lines that start after From, or at zero, and before Until.
	From, Until int64
	// Offset counts bytes of text, which are the file's own unless it is compressed or in another encoding.
	Offset int64
	// Lines counts the lines between From and Offset.
	Lines int64
	// Tail is a hash of the text just before Offset. It is checked whenever the file is opened.
	Tail uint64
	// MidLine says that the rest of the line at Offset is to be passed over.
	MidLine bool
	// Done says that all was read that the file had at Stamp.
	Done bool
	// Returned says that the file was away for a while, so that this may well be another.
	Returned bool

	// Sum is the CRC-32C of the Summed bytes before Offset. Those are all that were read, unless the first release read some.
	Sum    uint32
	Summed int64
	// Unverified says that the file was touched after Sum was made, so that Sum must be checked.
	Unverified bool
	// Rewinds counts the times that reading went back to the start.
	Rewinds int
	// Decimal is what a CSV file has shown of its decimal mark.
	Decimal format.DecimalMark
}

// startOf returns the position at the start of a part of a file.
func startOf(file entry, from, until int64) Position {
	return Position{Path: file.name, Stamp: file.stamp, From: from, Until: until, Offset: from, MidLine: from > 0}
}

// rewound returns the position at the start of the part.
func (p Position) rewound() Position {
	start := startOf(p.file(), p.From, p.Until)
	start.Rewinds = p.Rewinds + 1
	return start
}

func (p Position) file() entry { return entry{p.Path, p.Stamp} }

// in returns the position in the file as it is now.
func (p Position) in(file entry) Position {
	p.Unverified = p.Unverified || !file.stamp.untouchedSince(p.Stamp)
	p.Done = p.Done && file.stamp.sameWriting(p.Stamp)
	p.Path, p.Stamp = file.name, file.stamp
	return p
}

// sumsAll reports whether Sum can tell if the whole file is as it was.
func (p Position) sumsAll() bool { return p.Until == wholeFile && p.Summed == p.Offset }

// generation is a short mark that stays the same while a file grows, and differs for the next file or rewriting at its path.
func (p Position) generation() string {
	return fmt.Sprintf("%08x", uint32(xxh3.HashString(fmt.Sprint(p.Stamp.identity(), p.Stamp.Born, p.Rewinds))))
}
