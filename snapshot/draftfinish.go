package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"os"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/state/entries"
)

// Finish sorts the changes, and checks that they agree with each other. The edit's files lie in the scratch
// folder of the draft's reader.
func (d *Draft) Finish(ctx context.Context) (*Edit, error) {
	edit := &Edit{stored: &weirpb.Edit{Version: editVersion, ErasedGroups: d.erasedGroups, ErasedKeys: d.erasedKeys}, paths: make([]string, len(d.patches))}
	if edit.Erases() {
		edit.stored.KnownStates = slices.Sorted(maps.Keys(statesByKeyType(d.reader.snap.Plan)))
	}
	for _, p := range d.patches {
		if err := p.finishItems(); err != nil {
			return nil, err
		}
		edit.stored.Patches = append(edit.stored.Patches, p.stored)
	}
	var w *patchWriter
	err := d.sorter.Each(ctx, func(e *entries.Entry, line int64) error {
		if p := d.patches[binary.BigEndian.Uint16(e.Key)]; w == nil || w.patch != p {
			if err := w.close(); err != nil {
				return err
			}
			f, err := os.CreateTemp(d.reader.scratch, "patch-*")
			if err != nil {
				return err
			}
			w, edit.paths[p.number] = &patchWriter{patch: p, file: f, out: entries.NewWriter(f), prefix: entries.StatePrefix(p.Name)}, f.Name()
		}
		return w.write(e, line)
	})
	return edit, cmp.Or(err, w.close())
}

// finishItems orders the items of an operator state. Those that have no keys replace all that the state held.
func (p *draftPatch) finishItems() error {
	if p.positional() && len(p.items) > 0 {
		p.stored.Empties = true
		slices.SortStableFunc(p.items, func(a, b draftItem) int { return cmp.Compare(a.place, b.place) })
	}
	lines := map[itemID]int64{}
	for i, put := range p.items {
		id := idOf(put.Item)
		switch {
		case p.positional():
			if err := p.checkPlace(put.place, uint64(i), put.line); err != nil {
				return err
			}
		case lines[id] != 0 && p.Kind != weirpb.State_RAW_KEYED: // An operator may save several pieces for a key.
			return &entries.DuplicateError{First: lines[id], Second: put.line}
		}
		lines[id], p.stored.Items = put.line, append(p.stored.Items, put.Patch_Item)
	}
	return nil
}

// checkPlace refuses a list with a gap. The lines replace the whole list, so the elements left out would be lost.
func (v *view) checkPlace(place, next uint64, line int64) error {
	if place == next || place >= unindexed {
		return nil
	}
	return fmt.Errorf("line %d: state %s: the index is %d where %d is due: give the whole list, numbered from 0 or with no indexes", line, v.name, place, next)
}

// A patchWriter writes the sorted changes of one keyed state as an entry file.
type patchWriter struct {
	patch  *draftPatch
	file   *os.File
	out    *entries.Writer
	prefix []byte
	key    []byte
	// list is the address of the list that is being written, and length counts its elements.
	list   []byte
	length uint64
}

func (w *patchWriter) write(e *entries.Entry, line int64) error {
	w.key = append(append(w.key[:0], w.prefix...), e.Key[2:]...)
	if w.patch.Kind == weirpb.State_LIST && e.Op == entries.Put {
		list, place := w.key[:len(w.key)-8], w.key[len(w.key)-8:]
		if !bytes.Equal(list, w.list) {
			w.list, w.length = append(w.list[:0], list...), 0
			if err := w.out.Write(&entries.Entry{Op: entries.Clear, Key: list}); err != nil {
				return err
			}
		}
		if err := w.patch.checkPlace(binary.BigEndian.Uint64(place), w.length, line); err != nil {
			return err
		}
		binary.BigEndian.PutUint64(place, w.length)
		w.length++
	}
	return w.out.Write(&entries.Entry{Op: e.Op, Key: w.key, Value: e.Value, Expires: e.Expires})
}

// close ends the file, if there is one.
func (w *patchWriter) close() error {
	if w == nil {
		return nil
	}
	return cmp.Or(w.out.Finish(), w.file.Close())
}
