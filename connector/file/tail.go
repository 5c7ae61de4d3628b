package file

import (
	"bytes"
	"io"
	"os"
)

// tailReader reads a growing file. At its end it calls wait, whose error it returns.
type tailReader struct {
	file   *os.File
	offset int64
	wait   func() error
	// last holds the bytes before offset. They are checked with each read, since
	// the file may have been truncated and have grown again.
	last []byte
}

func (t *tailReader) Read(p []byte) (int, error) {
	for {
		n, err := t.file.ReadAt(p, t.offset)
		if err != nil && err != io.EOF {
			return 0, err
		}
		var block [tailBytes]byte
		before := block[:len(t.last)]
		if _, err := t.file.ReadAt(before, t.offset-int64(len(before))); err != nil && err != io.EOF {
			return 0, err
		} else if err != nil || !bytes.Equal(before, t.last) {
			return 0, errMismatch
		}
		if n > 0 {
			t.offset += int64(n)
			t.last = append(t.last[:0], p[max(n-tailBytes, 0):n]...)
			return n, nil
		}
		if err := t.wait(); err != nil {
			return 0, err
		}
	}
}
