package cdc

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/jackc/pglogrepl"
)

const positionVersion = 1

// Position is how far a source has come. Checkpoints store it.
type Position struct {
	Version int
	// System identifies the server whose log is read. Its standbys have the same, and each promotion begins a new Timeline.
	System   string
	Timeline int32
	Log      place
	// LastKey is the last key of the first copy so far. Copied says that the copy is complete.
	LastKey key
	Copied  bool
	// Table is what the source last saw of the table.
	Table *stamp
}

// begun reports whether anything has been emitted that later changes must fit.
func (p Position) begun() bool { return p.Copied || p.LastKey != "" }

// place is a point in the log: after all transactions that commit before LSN, and Steps into the one that commits there.
// Each change of the table takes two steps, a deletion and a put, whether or not it has both.
type place struct {
	LSN   pglogrepl.LSN
	Steps uint64
}

func (p place) after(other place) bool {
	return cmp.Or(cmp.Compare(p.LSN, other.LSN), cmp.Compare(p.Steps, other.Steps)) > 0
}

func (p place) String() string { return fmt.Sprintf("%s+%d", p.LSN, p.Steps) }

// key is a primary key as the server prints it. Each column's text ends in a NUL, which no such text holds.
type key string

// keyOf returns the key that consists of the values at some indexes.
func keyOf(values [][]byte, indexes []int) key {
	text := make([]byte, 0, 64)
	for _, i := range indexes {
		text = append(append(text, values[i]...), 0)
	}
	return key(text)
}

// parts returns the text of each column. The empty key, which comes before all others, has none.
func (k key) parts() []string {
	parts := strings.Split(string(k), "\x00")
	return parts[:len(parts)-1]
}

func (k key) String() string { return "(" + strings.Join(k.parts(), ", ") + ")" }
