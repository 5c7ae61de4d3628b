package entries

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/weirstream/weir/checkpoint"
)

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

// Writer writes an entry file.
type Writer struct {
	w         io.Writer
	buf, last []byte
	lastOp    Op
	count     int
	puts      int
}

// NewWriter starts an entry file on w, which needs no buffer.
func NewWriter(w io.Writer) *Writer {
	return &Writer{w: w, buf: append([]byte(entryMagic), entryVersion)}
}

// Write adds an entry, which must sort after the one before.
func (w *Writer) Write(e *Entry) error {
	shared := sharedPrefix(w.last, e.Key)
	rest := e.Key[shared:]
	if !follows(w.last[shared:], w.lastOp, rest, e.Op) {
		return fmt.Errorf("entry %q is written after %q", e.Key, w.last)
	}
	if size := len(e.Key) + len(e.Value); size > MaxEntryBytes {
		return fmt.Errorf("an entry of %d bytes is over the limit of %d; split the value into a list or map", size, MaxEntryBytes)
	}
	tag := byte(e.Op)
	if e.Op == Put {
		w.puts++
		if e.Expires != Never {
			tag = tagExpiring
		}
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
func (w *Writer) Count() int { return w.count }

// Puts returns how many of those are puts.
func (w *Writer) Puts() int { return w.puts }

// Finish ends the file. It does not close the underlying writer.
func (w *Writer) Finish() error {
	w.buf = append(w.buf, tagEnd)
	return w.flush()
}

func (w *Writer) flush() error {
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
func follows(a []byte, aOp Op, b []byte, bOp Op) bool {
	if len(b) == 0 {
		return len(a) == 0 && aOp == Clear && bOp != Clear
	}
	return len(a) == 0 || a[0] < b[0]
}

// Reader reads an entry file.
type Reader struct {
	r           io.Reader
	name        string
	buf, unread []byte
	started     bool
	entry       Entry
}

// NewReader reads from r, which needs no buffer. The name is for errors.
func NewReader(r io.Reader, name string) *Reader { return &Reader{r: r, name: name} }

// Next returns the next entry, which is valid until the next call. The file
// ends with io.EOF, or with a [checkpoint.DamageError] if it is malformed.
func (r *Reader) Next() (*Entry, error) {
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
	op := Op(tag)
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

// start buffers the head of the next record. The first call also checks the file's magic and version.
func (r *Reader) start() error {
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
func (r *Reader) uvarint() uint64 {
	v, n := binary.Uvarint(r.unread)
	if n <= 0 {
		r.unread = nil
		return 0
	}
	r.unread = r.unread[n:]
	return v
}

// fill reads until want bytes are buffered or the file ends, and fails if that leaves fewer than need. The
// buffer grows only as bytes arrive, so a false length cannot exhaust memory.
func (r *Reader) fill(need, want int) error {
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
	r.unread = r.buf
	if len(r.buf) < need {
		return r.damaged("truncated")
	}
	return nil
}

func (r *Reader) damaged(reason string) error {
	return &checkpoint.DamageError{Name: r.name, Reason: reason}
}
