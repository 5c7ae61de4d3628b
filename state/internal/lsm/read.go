package lsm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/weirstream/weir/internal/keygroup"
	"github.com/weirstream/weir/state/entries"
)

// A stored value is either the byte lasting and then the value, or the byte expiring, eight bytes of expiry and
// then the value.
const (
	lasting = iota
	expiring
)

func appendValue(dst []byte, e *entries.Entry) []byte {
	if e.Expires == entries.Never {
		return append(append(dst, lasting), e.Value...)
	}
	return append(binary.BigEndian.AppendUint64(append(dst, expiring), uint64(e.Expires)), e.Value...)
}

// current reads the entry at the iterator's position into e.
func current(it *pebble.Iterator, e *entries.Entry) error {
	value, err := it.ValueAndErr()
	e.Key = it.Key()
	switch {
	case err != nil:
		return err
	case len(value) >= 1 && value[0] == lasting:
		e.Expires, e.Value = entries.Never, value[1:]
	case len(value) >= 9 && value[0] == expiring:
		e.Expires, e.Value = int64(binary.BigEndian.Uint64(value[1:])), value[9:]
	default:
		return fmt.Errorf("the state database has a malformed value for %q", e.Key)
	}
	return nil
}

// Span returns the bounds of a state's entries in a range of groups.
func Span(state string, groups keygroup.Range) (from, to []byte) {
	return binary.BigEndian.AppendUint16(entries.StatePrefix(state), uint16(groups.Start)),
		binary.BigEndian.AppendUint16(entries.StatePrefix(state), uint16(groups.End))
}

// After returns the least key above all that start with prefix.
func After(prefix []byte) []byte {
	end := bytes.Clone(prefix)
	for end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return end
}

// Scan visits the entries in [from, to) until visit returns false.
func (d *DB) Scan(from, to []byte, visit func(*entries.Entry) bool) error {
	return d.scan(from, to, (*pebble.Iterator).First, (*pebble.Iterator).Next, visit)
}

// ScanBack is [DB.Scan] in falling order.
func (d *DB) ScanBack(from, to []byte, visit func(*entries.Entry) bool) error {
	return d.scan(from, to, (*pebble.Iterator).Last, (*pebble.Iterator).Prev, visit)
}

func (d *DB) scan(from, to []byte, start, step func(*pebble.Iterator) bool, visit func(*entries.Entry) bool) error {
	it, err := d.db.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
	if err != nil {
		return err
	}
	var e entries.Entry
	for ok := start(it); ok; ok = step(it) {
		err = current(it, &e)
		if err != nil || !visit(&e) {
			break
		}
	}
	return errors.Join(d.suspect(err), d.suspect(it.Close()))
}

// View looks up keys in the database as it was at the view's first use.
type View struct {
	db    *DB
	it    *pebble.Iterator
	entry entries.Entry

	mostlyFound func() bool
}

// NewView returns a view, which one goroutine may use. While mostlyFound reports that most lookups find their
// key, the view skips the filters of the last level, which are the largest, and so keeps them out of the cache.
func (d *DB) NewView(mostlyFound func() bool) *View { return &View{db: d, mostlyFound: mostlyFound} }

// Seek visits the entries of one state and key, starting at from, until visit returns false.
func (v *View) Seek(from []byte, visit func(*entries.Entry) bool) (err error) {
	if v.it == nil {
		v.it, err = v.db.db.NewIter(&pebble.IterOptions{UseL6Filters: !v.mostlyFound()})
		if err != nil {
			return err
		}
	}
	for ok := v.it.SeekPrefixGE(from); ok; ok = v.it.Next() {
		if err := current(v.it, &v.entry); err != nil || !visit(&v.entry) {
			return v.db.suspect(err)
		}
	}
	return v.db.suspect(v.it.Error())
}

// Release lets go of the tables that the view holds. Its next use sees the database anew.
func (v *View) Release() error {
	it := v.it
	v.it = nil
	if it == nil {
		return nil
	}
	return v.db.suspect(it.Close())
}
