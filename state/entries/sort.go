package entries

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// maxMerged is how many runs of one level a [Sorter] merges into a run of the next.
const maxMerged = 64

// DuplicateError says that two lines gave a [Sorter] the same key.
type DuplicateError struct{ First, Second int64 }

func (e *DuplicateError) Error() string {
	return fmt.Sprintf("line %d: it is for the same entry as line %d; keep one of them", e.Second, e.First)
}

// A Sorter puts any number of entries in order of key, in bounded memory. Each entry comes with the number of the
// line that it was read from. Whenever its memory is full, it writes a sorted run to a file.
type Sorter struct {
	dir    string
	memory int
	// bytes holds the key, the line and the value of each slot.
	bytes []byte
	slots []sortSlot
	runs  []sortedRun // their levels never rise
}

type sortSlot struct {
	// prefix is the key's first eight bytes, which decide most comparisons.
	prefix             uint64
	expires            int64
	start, keyEnd, end uint32
	op                 Op
}

const slotBytes = 32

// A sortedRun is an entry file whose values start with their line.
type sortedRun struct {
	path  string
	level int
}

// NewSorter returns a sorter that holds about so many bytes, at most 1 GiB. The caller removes its files from dir.
func NewSorter(dir string, memory int) *Sorter { return &Sorter{dir: dir, memory: memory} }

// Add takes a copy of an entry of at most [MaxEntryBytes].
func (s *Sorter) Add(ctx context.Context, e *Entry, line int64) error {
	var prefix [8]byte
	copy(prefix[:], e.Key)
	start := len(s.bytes)
	s.bytes = append(binary.AppendVarint(append(s.bytes, e.Key...), line), e.Value...)
	s.slots = append(s.slots, sortSlot{binary.BigEndian.Uint64(prefix[:]), e.Expires, uint32(start), uint32(start + len(e.Key)), uint32(len(s.bytes)), e.Op})
	if len(s.bytes)+slotBytes*len(s.slots) < s.memory {
		return nil
	}
	return s.spill(ctx)
}

// Each visits the entries in order, and then the sorter is used up. It fails with a [DuplicateError] if two have the same key.
func (s *Sorter) Each(ctx context.Context, visit func(e *Entry, line int64) error) error {
	if err := s.spill(ctx); err != nil {
		return err
	}
	s.bytes, s.slots = nil, nil
	var bare Entry
	return mergeRuns(ctx, s.runs, withoutDuplicates(func(e *Entry) error {
		line, n := binary.Varint(e.Value)
		bare = Entry{e.Op, e.Key, e.Value[n:], e.Expires}
		return visit(&bare, line)
	}))
}

func (s *Sorter) spill(ctx context.Context) error {
	slices.SortFunc(s.slots, func(a, b sortSlot) int {
		if a.prefix != b.prefix {
			return cmp.Compare(a.prefix, b.prefix)
		}
		return bytes.Compare(s.bytes[a.start:a.keyEnd], s.bytes[b.start:b.keyEnd])
	})
	err := s.addRun(0, func(write func(*Entry) error) error {
		var e Entry
		for _, slot := range s.slots {
			e = Entry{slot.op, s.bytes[slot.start:slot.keyEnd], s.bytes[slot.keyEnd:slot.end], slot.expires}
			if err := write(&e); err != nil {
				return err
			}
		}
		return ctx.Err()
	})
	s.bytes, s.slots = s.bytes[:0], s.slots[:0]
	for err == nil && len(s.runs) >= maxMerged {
		first := len(s.runs) - maxMerged
		merged := slices.Clone(s.runs[first:])
		if merged[0].level != merged[maxMerged-1].level {
			break
		}
		s.runs = s.runs[:first]
		err = s.addRun(merged[0].level+1, func(write func(*Entry) error) error { return mergeRuns(ctx, merged, write) })
	}
	return err
}

func (s *Sorter) addRun(level int, fill func(write func(*Entry) error) error) error {
	f, err := os.CreateTemp(s.dir, "run-*")
	if err != nil {
		return err
	}
	s.runs = append(s.runs, sortedRun{f.Name(), level})
	w := NewWriter(f)
	err = fill(withoutDuplicates(w.Write))
	if err == nil {
		err = w.Finish()
	}
	return cmp.Or(err, f.Close())
}

// withoutDuplicates passes the sorted entries of runs on to write, until one has the key of the one before.
func withoutDuplicates(write func(*Entry) error) func(*Entry) error {
	var lastKey []byte
	var lastLine int64
	return func(e *Entry) error {
		line, _ := binary.Varint(e.Value)
		if bytes.Equal(e.Key, lastKey) {
			return &DuplicateError{min(line, lastLine), max(line, lastLine)}
		}
		lastKey, lastLine = append(lastKey[:0], e.Key...), line
		return write(e)
	}
}

// mergeRuns visits every entry of some runs in order, and removes their files.
func mergeRuns(ctx context.Context, runs []sortedRun, visit func(*Entry) error) (err error) {
	var h cursors
	for _, run := range runs {
		f, err := os.Open(run.path)
		if err != nil {
			return err
		}
		defer os.Remove(run.path)
		defer f.Close()
		c := &cursor{reader: NewReader(f, run.path)}
		c.entry, err = c.reader.Next()
		if err == nil {
			h = append(h, c)
		} else if !errors.Is(err, io.EOF) {
			return err
		}
	}
	for i := len(h) / 2; i >= 0; i-- {
		h.sink(i)
	}
	for len(h) > 0 && err == nil {
		if err := cmp.Or(ctx.Err(), visit(h[0].entry)); err != nil {
			return err
		}
		h, err = h.advance()
	}
	return err
}
