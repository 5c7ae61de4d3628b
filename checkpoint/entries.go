package checkpoint

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
)

// Entry is one value, list element, map entry or timer of keyed state, or its removal.
type Entry struct {
	Op EntryOp
	// Key is an encoded [EntryKey].
	Key []byte
	// Value is in the state's schema. A timer's value is its time, as a signed varint.
	Value []byte
	// Expires is the first time at which the entry is gone, or [Never].
	Expires int64
}

// EntryOp says what an entry does to those of earlier files.
type EntryOp uint8

// A Clear comes before any other entry with the same key.
const (
	Put    EntryOp = iota
	Delete         // removes the entry with this key
	Clear          // removes a whole list or map; its key has no Sub
)

// Never is the expiry of an entry with no TTL.
const Never = math.MaxInt64

// EntryKey is the address of an entry. Its encoding is the fields in order, with
// State and Key after their lengths, so that the entries of one state, one range
// of groups or one key lie together. It never starts with 0xff.
type EntryKey struct {
	State []byte
	Group uint16
	Key   []byte
	// Sub is a map's key, or a list position as eight big-endian bytes. Otherwise it is empty.
	Sub []byte
}

// A length is one byte below longLength, or longLength and three more bytes.
const longLength = 0xf0

// Append appends the encoding of k.
func (k EntryKey) Append(dst []byte) []byte {
	return append(AppendGroupAndKey(appendCounted(dst, k.State), k.Group, k.Key), k.Sub...)
}

// StatePrefix returns what the keys of all entries of a state start with.
func StatePrefix(state string) []byte { return appendCounted(nil, []byte(state)) }

// AppendGroupAndKey extends a [StatePrefix] to the prefix of one key's entries.
func AppendGroupAndKey(dst []byte, group uint16, key []byte) []byte {
	return appendCounted(binary.BigEndian.AppendUint16(dst, group), key)
}

func appendCounted(dst, b []byte) []byte {
	if len(b) < longLength {
		return append(append(dst, byte(len(b))), b...)
	}
	return append(binary.BigEndian.AppendUint32(dst, longLength<<24|uint32(len(b))), b...)
}

// ParseEntryKey splits an encoded key into parts that share its memory.
func ParseEntryKey(b []byte) (k EntryKey, ok bool) {
	if k.State, b, ok = cutCounted(b); !ok || len(b) < 2 {
		return k, false
	}
	k.Group = binary.BigEndian.Uint16(b)
	k.Key, k.Sub, ok = cutCounted(b[2:])
	return k, ok
}

func cutCounted(b []byte) (counted, rest []byte, ok bool) {
	start, n := 1, 0
	switch {
	case len(b) >= 1 && b[0] < longLength:
		n = int(b[0])
	case len(b) >= 4 && b[0] == longLength:
		start, n = 4, int(binary.BigEndian.Uint32(b)&0xffffff)
	default:
		return nil, nil, false
	}
	if start+n > len(b) {
		return nil, nil, false
	}
	return b[start : start+n], b[start+n:], true
}

// An entry file is entryMagic, a version byte, records in rising order of key,
// and tagEnd. A record is a tag; three unsigned varints, which count the bytes
// shared with the key before, the rest of the key, and the value; a signed varint
// if the tag is tagExpiring; the rest of the key; and the value.
const (
	entryMagic   = "WEIRENT"
	entryVersion = 1

	// MaxEntryBytes limits an entry's key and value together.
	MaxEntryBytes = 1 << 30

	entryBufferSize = 64 << 10
	maxRecordHead   = 1 + 4*binary.MaxVarintLen64
)

const (
	tagClear    = byte(Clear)
	tagExpiring = tagClear + 1
	tagEnd      = 0xff
)

// EntryWriter writes an entry file.
type EntryWriter struct {
	w         io.Writer
	buf, last []byte
	lastOp    EntryOp
	count     int
}

// NewEntryWriter starts an entry file on w, which needs no buffer.
func NewEntryWriter(w io.Writer) *EntryWriter {
	return &EntryWriter{w: w, buf: append([]byte(entryMagic), entryVersion)}
}

// Write adds an entry, which must sort after the one before.
func (w *EntryWriter) Write(e *Entry) error {
	shared := sharedPrefix(w.last, e.Key)
	rest := e.Key[shared:]
	if !follows(w.last[shared:], w.lastOp, rest, e.Op) {
		return fmt.Errorf("entry %q is written after %q", e.Key, w.last)
	}
	if size := len(e.Key) + len(e.Value); size > MaxEntryBytes {
		return fmt.Errorf("an entry of %d bytes is over the limit of %d; split the value into a list or map", size, MaxEntryBytes)
	}
	tag := byte(e.Op)
	if e.Op == Put && e.Expires != Never {
		tag = tagExpiring
	}
	buf := binary.AppendUvarint(append(w.buf, tag), uint64(shared))
	buf = binary.AppendUvarint(binary.AppendUvarint(buf, uint64(len(rest))), uint64(len(e.Value)))
	if tag == tagExpiring {
		buf = binary.AppendVarint(buf, e.Expires)
	}
	w.buf = append(append(buf, rest...), e.Value...)
	w.last, w.lastOp = append(w.last[:shared], rest...), e.Op
	w.count++
	if len(w.buf) < entryBufferSize {
		return nil
	}
	return w.flush()
}

// Count returns the number of entries written.
func (w *EntryWriter) Count() int { return w.count }

// Finish ends the file. It does not close the underlying writer.
func (w *EntryWriter) Finish() error {
	w.buf = append(w.buf, tagEnd)
	return w.flush()
}

func (w *EntryWriter) flush() error {
	_, err := w.w.Write(w.buf)
	w.buf = w.buf[:0]
	return err
}

func sharedPrefix(a, b []byte) (n int) {
	limit := min(len(a), len(b))
	for n+8 <= limit && binary.LittleEndian.Uint64(a[n:]) == binary.LittleEndian.Uint64(b[n:]) {
		n += 8
	}
	for n < limit && a[n] == b[n] {
		n++
	}
	return n
}

// follows reports whether entry b may come after a, given their keys from the first difference on.
func follows(a []byte, aOp EntryOp, b []byte, bOp EntryOp) bool {
	if len(b) == 0 {
		return len(a) == 0 && aOp == Clear && bOp != Clear
	}
	return len(a) == 0 || a[0] < b[0]
}

// EntryReader reads an entry file.
type EntryReader struct {
	r           io.Reader
	name        string
	buf, unread []byte
	started     bool
	entry       Entry
}

// NewEntryReader reads from r, which needs no buffer. The name is for errors.
func NewEntryReader(r io.Reader, name string) *EntryReader { return &EntryReader{r: r, name: name} }

// Next returns the next entry, which is valid until the next call. The file
// ends with io.EOF, or with a [DamageError] if it is malformed.
func (r *EntryReader) Next() (*Entry, error) {
	if len(r.unread) < maxRecordHead {
		if err := r.start(); err != nil {
			return nil, err
		}
	}
	tag, e := r.unread[0], &r.entry
	if tag == tagEnd && len(r.unread) == 1 {
		return nil, io.EOF
	}
	r.unread = r.unread[1:]
	shared, rest, size := r.uvarint(), r.uvarint(), r.uvarint()
	op := EntryOp(tag)
	e.Expires = Never
	if tag == tagExpiring {
		zigzag := r.uvarint()
		op, e.Expires = Put, int64(zigzag>>1)^-int64(zigzag&1)
	}
	if r.unread == nil || tag > tagExpiring || shared > uint64(len(e.Key)) || max(rest, size, shared+rest+size) > MaxEntryBytes {
		return nil, r.damaged("malformed entry")
	}
	if len(r.unread) < int(rest+size) {
		if err := r.fill(int(rest+size), int(rest+size)); err != nil {
			return nil, err
		}
	}
	if !follows(e.Key[shared:], e.Op, r.unread[:rest], op) {
		return nil, r.damaged("entries out of order")
	}
	e.Op, e.Key, e.Value = op, append(e.Key[:shared], r.unread[:rest]...), r.unread[rest:rest+size]
	r.unread = r.unread[rest+size:]
	return e, nil
}

// start buffers the head of the next record, after checking that of the file.
func (r *EntryReader) start() error {
	if !r.started {
		if err := r.fill(len(entryMagic)+1, len(entryMagic)+1); err != nil {
			return err
		}
		rest, ok := bytes.CutPrefix(r.unread, []byte(entryMagic))
		if !ok {
			return r.damaged("not an entry file")
		}
		if rest[0] != entryVersion {
			return r.damaged(fmt.Sprintf("has version %d, and this release reads version %d; upgrade Weir", rest[0], entryVersion))
		}
		r.unread, r.started = rest[1:], true
	}
	return r.fill(1, maxRecordHead)
}

// uvarint leaves unread nil if it fails.
func (r *EntryReader) uvarint() uint64 {
	v, n := binary.Uvarint(r.unread)
	if n <= 0 {
		r.unread = nil
		return 0
	}
	r.unread = r.unread[n:]
	return v
}

// fill buffers want bytes, or at the end of the file no fewer than need. The
// buffer grows only as bytes arrive, so a false length cannot exhaust memory.
func (r *EntryReader) fill(need, want int) error {
	r.buf = append(r.buf[:0], r.unread...)
	for len(r.buf) < want {
		r.buf = slices.Grow(r.buf, max(len(r.buf), entryBufferSize/2))
		n, err := r.r.Read(r.buf[len(r.buf):cap(r.buf)])
		r.buf = r.buf[:len(r.buf)+n]
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
	}
	if r.unread = r.buf; len(r.buf) < need {
		return r.damaged("truncated")
	}
	return nil
}

func (r *EntryReader) damaged(reason string) error { return &DamageError{r.name, reason} }
