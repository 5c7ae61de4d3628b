package state

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/keygroup"
	"github.com/weirstream/weir/state/entries"
)

// Image is a table as it was at the end of an epoch. One goroutine, any one, may use it until it is released.
type Image struct {
	// Snapshot describes the image. The backend fills in its format and files.
	Snapshot *weirpb.KeyedSnapshot
	// Size is the number of entries in the table.
	Size int

	epoch   stamp
	keys    rowKeys
	columns []imageColumn // in the order of their entries
	release func()
}

type imageColumn struct {
	frozenColumn
	*declaration
}

// Freeze ends an epoch. It takes time in proportion to the number of pages.
func (t *Table) Freeze() *Image {
	image := &Image{
		Snapshot: t.describe(), Size: t.size,
		epoch: t.epoch, keys: t.rows.frozen(),
		release: func() { t.images.Add(-1) },
	}
	for _, c := range t.columns {
		image.columns = append(image.columns, imageColumn{c.freeze(), c.declared()})
	}
	slices.SortFunc(image.columns, func(a, b imageColumn) int { return bytes.Compare(a.prefix, b.prefix) })
	t.images.Add(1)
	t.epoch += firstEpoch
	t.frozenPosition = t.position
	return image
}

func (t *Table) describe() *weirpb.KeyedSnapshot {
	return &weirpb.KeyedSnapshot{
		Groups:       &weirpb.KeyGroups{Start: uint32(t.groups.Start), End: uint32(t.groups.End)},
		Watermarks:   t.watermarks(),
		WallMicros:   t.WallTime(),
		NextPosition: t.position,
	}
}

// Release lets the table change its pages in place again. It is called once.
func (m *Image) Release() {
	m.keys, m.columns = rowKeys{}, nil
	m.release()
}

// WriteAll writes every entry of the table, in order. It may leave out those that have expired.
func (m *Image) WriteAll(ctx context.Context, write func(*entries.Entry) error) error {
	return m.write(ctx, &imageWriter{write: write, full: true})
}

// WriteGroups is [Image.WriteAll] for some key groups. It may follow files that hold the same entries.
func (m *Image) WriteGroups(ctx context.Context, groups keygroup.Range, write func(*entries.Entry) error) error {
	return m.write(ctx, &imageWriter{write: write, full: true, only: &groups})
}

// WriteChanges writes, in order, how the image differs from the one before. If replaced is not nil, it is
// called with the key and the old time of each timer that was moved or removed.
func (m *Image) WriteChanges(ctx context.Context, write func(*entries.Entry) error, replaced func(key []byte, was int64)) error {
	return m.write(ctx, &imageWriter{write: write, replaced: replaced, since: m.epoch})
}

func (m *Image) write(ctx context.Context, w *imageWriter) error {
	chosen := make(rowSet, len(m.keys.arenas)*pageRows/64)
	for _, c := range m.columns {
		c.choose(w, chosen)
	}
	if w.only != nil {
		for row := range chosen.all() {
			if !w.only.Contains(m.keys.group(row)) {
				chosen.remove(row)
			}
		}
	}
	rows := sortRows(&m.keys, chosen)
	w.keys, w.snapshot = &m.keys, m.Snapshot
	for _, c := range m.columns {
		w.prefix = c.prefix
		for run := range slices.Chunk(rows, MaxRun) {
			w.touchKeys(run)
			c.write(w, run)
			if w.err != nil {
				return fmt.Errorf("save state %q: %w", c.Name, w.err)
			}
			if err := ctx.Err(); err != nil {
				return err
			}
		}
	}
	return nil
}

// A frozenColumn is a column of an image.
type frozenColumn interface {
	// choose adds to a set the rows of which w must write something.
	choose(w *imageWriter, rows rowSet)
	write(w *imageWriter, rows []sortedRow)
}

type frozenCells[V any] struct {
	paged[cell[V]]
	writeCell func(w *imageWriter, row uint32, c *cell[V])
	// touchCell, unless nil, reads from what a cell refers to. So does touchDeeper, from what that refers to in turn.
	touchCell, touchDeeper func(*V) uint64
	// expires, unless nil, is an array that writeCell reads too.
	expires *paged[int64]
}

func freezeCells[V any](c *cells[V], touchCell func(*V) uint64, writeCell func(*imageWriter, uint32, *cell[V])) *frozenCells[V] {
	return &frozenCells[V]{paged: c.frozen(), writeCell: writeCell, touchCell: touchCell}
}

func (f *frozenCells[V]) choose(w *imageWriter, rows rowSet) {
	for n, p := range f.pages {
		if p.epoch == 0 || p.epoch < w.since {
			continue
		}
		for i := range p.rows {
			if w.wants(p.rows[i].stamp) {
				rows.add(uint32(n*pageRows + i))
			}
		}
	}
}

func (f *frozenCells[V]) write(w *imageWriter, rows []sortedRow) {
	var stamps [MaxRun]stamp
	for i, r := range rows { // a pass of its own, so that the cache misses overlap
		stamps[i] = f.at(r.ref).stamp
	}
	for i := 0; f.touchCell != nil && i < len(rows); i++ {
		w.touched += f.touchCell(&f.at(rows[i].ref).val)
	}
	for i := 0; f.touchDeeper != nil && i < len(rows); i++ {
		w.touched += f.touchDeeper(&f.at(rows[i].ref).val)
	}
	for i := 0; f.expires != nil && i < len(rows); i++ {
		w.touched += uint64(*f.expires.at(rows[i].ref))
	}
	for i, r := range rows {
		if w.wants(stamps[i]) {
			w.startRow(r)
			f.writeCell(w, r.ref, f.at(r.ref))
		}
	}
}

// An imageWriter turns cells into entries. It keeps its first error.
type imageWriter struct {
	write    func(*entries.Entry) error
	replaced func(key []byte, was int64)
	full     bool
	only     *keygroup.Range // nil for all groups
	since    stamp           // zero if full
	keys     *rowKeys
	snapshot *weirpb.KeyedSnapshot
	err      error

	prefix    []byte // of the state
	group     uint16 // of the row
	rowPrefix int    // the length of the part of entry.Key that is the row's
	entry     entries.Entry
	buf       []byte
	touched   uint64
}

func (w *imageWriter) wants(s stamp) bool {
	if w.full {
		return s&present != 0
	}
	return s >= w.since
}

// touchKeys reads from the long keys of at most MaxRun rows, before startRow needs them.
func (w *imageWriter) touchKeys(rows []sortedRow) {
	long := make([]uint32, 0, MaxRun)
	for _, r := range rows {
		if r.long() {
			long = append(long, r.ref)
		}
	}
	w.touched += w.keys.touchLongKeys(long)
}

func (w *imageWriter) startRow(r sortedRow) {
	var key []byte
	if r.long() {
		key = w.keys.longKey(r.ref)
	} else {
		w.buf = appendShort(w.buf[:0], r.slot)
		key = w.buf
	}
	w.entry.Key = entries.AppendGroupAndKey(append(w.entry.Key[:0], w.prefix...), r.group, key)
	w.group, w.rowPrefix = r.group, len(w.entry.Key)
}

func (w *imageWriter) word(word uint64) []byte {
	w.buf = binary.BigEndian.AppendUint64(w.buf[:0], word)
	return w.buf
}

func (w *imageWriter) mapKey(k mapKey) []byte {
	w.buf = k.append(w.buf[:0])
	return w.buf
}

func (w *imageWriter) remove(op entries.Op, sub []byte) {
	if e := &w.entry; w.err == nil {
		e.Op, e.Key, e.Value, e.Expires = op, append(e.Key[:w.rowPrefix], sub...), e.Value[:0], entries.Never
		w.err = w.write(e)
	}
}

// put writes an entry of the row that w has started.
func (f *form[C]) put(w *imageWriter, sub []byte, value *C, expires int64) {
	e := &w.entry
	if w.err == nil {
		e.Value, w.err = f.encode(e.Value[:0], value)
	}
	if w.err == nil {
		e.Op, e.Key, e.Expires = entries.Put, append(e.Key[:w.rowPrefix], sub...), expires
		w.err = w.write(e)
	}
}

// Entries counts the live entries of each state that has any. It reads them all.
func (t *Table) Entries() map[string]int {
	counts, snapshot := map[string]int{}, t.describe()
	states := map[string]*weirpb.State{}
	for _, s := range t.Declared() {
		states[s.Name] = s
	}
	count := func(e *entries.Entry) {
		address, _ := entries.ParseAddress(e.Key)
		if s := states[string(address.State)]; !entries.Expired(snapshot, s, address.Group, e.Expires) {
			counts[s.Name]++
		}
	}
	if t.store != nil {
		t.spill()
		for name := range states {
			t.check(t.store.Scan(name, count))
		}
		return counts
	}
	// The table does not change while this image is read, so the epoch need not end.
	image := &Image{Snapshot: snapshot, keys: t.rows.rowKeys}
	for _, c := range t.columns {
		image.columns = append(image.columns, imageColumn{c.freeze(), c.declared()})
	}
	t.check(image.WriteAll(context.Background(), func(e *entries.Entry) error { count(e); return nil }))
	return counts
}
