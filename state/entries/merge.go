package entries

import (
	"bytes"
	"errors"
	"io"
	"os"

	weirpb "github.com/weirstream/weir/api/proto"
)

// A cursor is at one entry of one file of a chain.
type cursor struct {
	reader *Reader
	entry  *Entry
	file   int // later files override earlier ones
}

// before orders cursors by key, then with a Clear first, then with the latest file first.
func (c *cursor) before(o *cursor) bool {
	if order := bytes.Compare(c.entry.Key, o.entry.Key); order != 0 {
		return order < 0
	}
	if clears := c.entry.Op == Clear; clears != (o.entry.Op == Clear) {
		return clears
	}
	return c.file > o.file
}

// cursors is a binary heap.
type cursors []*cursor

func (h cursors) sink(i int) {
	for child := 2*i + 1; child < len(h); i, child = child, 2*child+1 {
		if child+1 < len(h) && h[child+1].before(h[child]) {
			child++
		}
		if !h[child].before(h[i]) {
			return
		}
		h[i], h[child] = h[child], h[i]
	}
}

// advance moves the first cursor on.
func (h cursors) advance() (_ cursors, err error) {
	h[0].entry, err = h[0].reader.Next()
	if errors.Is(err, io.EOF) {
		h[0], h = h[len(h)-1], h[:len(h)-1]
	} else if err != nil {
		return nil, err
	}
	h.sink(0)
	return h, nil
}

// Merge applies a chain of entry files in order, and visits the entries that are left, until visit
// returns false. It reads each file from its local copy in paths. It returns how many puts it has read, live or not.
func Merge(files []*weirpb.File, paths []string, visit func(*Entry) bool) (puts int, err error) {
	var h cursors
	for i, path := range paths {
		f, err := os.Open(path)
		if err != nil {
			return 0, err
		}
		defer f.Close()
		c := &cursor{reader: NewReader(f, files[i].Name), file: i}
		c.entry, err = c.reader.Next()
		if err == nil {
			h = append(h, c)
		} else if !errors.Is(err, io.EOF) {
			return 0, err
		}
	}
	for i := len(h) / 2; i >= 0; i-- {
		h.sink(i)
	}
	return h.merge(visit)
}

func (h cursors) merge(visit func(*Entry) bool) (puts int, err error) {
	var decided, cleared []byte // the last key that was put or deleted, and the last that was cleared
	var clearedBy int
	for len(h) > 0 && err == nil {
		e, file := h[0].entry, h[0].file
		if e.Op == Put {
			puts++
		}
		switch {
		case e.Op == Clear:
			if !bytes.Equal(e.Key, cleared) {
				cleared, clearedBy = append(cleared[:0], e.Key...), file
			}
		case !bytes.Equal(e.Key, decided):
			decided = append(decided[:0], e.Key...)
			gone := e.Op == Delete || file < clearedBy && bytes.HasPrefix(e.Key, cleared)
			if !gone && !visit(e) {
				return puts, nil
			}
		}
		h, err = h.advance()
	}
	return puts, err
}
