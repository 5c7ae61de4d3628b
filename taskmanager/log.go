package taskmanager

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

const (
	// A run's log is its last two segments.
	logSegmentSize = 4 << 20
	maxLogAnswer   = 256 << 10
)

// runLog appends to a folder of segments, each named by the position of its
// first byte in the whole log. Positions start at 1. It is safe for concurrent use.
type runLog struct {
	dir         string
	segmentSize int64

	mu      sync.Mutex
	current segment
}

// segment holds the positions [start, end).
type segment struct{ start, end int64 }

const segmentFormat = "%020d.log"

func (s segment) path(dir string) string {
	return filepath.Join(dir, fmt.Sprintf(segmentFormat, s.start))
}

// segments lists a log's files, oldest first.
func segments(dir string) []segment {
	entries, _ := os.ReadDir(dir)
	var all []segment
	for _, entry := range entries {
		var start int64
		_, notSegment := fmt.Sscanf(entry.Name(), segmentFormat, &start)
		if info, err := entry.Info(); err == nil && notSegment == nil {
			all = append(all, segment{start, start + info.Size()})
		}
	}
	return all
}

func openLog(dir string, segmentSize int64) *runLog {
	l := &runLog{dir: dir, segmentSize: segmentSize, current: segment{1, 1}}
	if all := segments(dir); len(all) > 0 {
		l.current = all[len(all)-1]
	}
	return l
}

// Write never fails: a full disk may cost a job its log, but must not break its standard output.
func (l *runLog) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current.end-l.current.start >= l.segmentSize {
		for _, old := range segments(l.dir) {
			if old.start < l.current.start {
				_ = os.Remove(old.path(l.dir))
			}
		}
		l.current.start = l.current.end
	}
	if l.current.start == l.current.end {
		_ = os.MkdirAll(l.dir, 0o700)
	}
	if f, err := os.OpenFile(l.current.path(l.dir), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
		n, _ := f.Write(data)
		l.current.end += int64(n)
		f.Close()
	}
	return len(data), nil
}

// readLog returns a piece of the log in dir, and the position after it. It starts
// at cursor or the oldest position kept; a cursor of zero asks for the tail.
func readLog(dir string, cursor int64) (data []byte, next int64, err error) {
	all := segments(dir)
	if len(all) == 0 {
		return nil, cursor, nil
	}
	first, end := all[0].start, all[len(all)-1].end
	from := cursor
	if cursor == 0 {
		from = end - maxLogAnswer
	}
	from = min(max(from, first), end)
	next = from
	for _, s := range all {
		size := min(s.end, from+maxLogAnswer) - next
		if next < s.start || size <= 0 {
			continue
		}
		piece, err := readPiece(s.path(dir), next-s.start, size)
		if err != nil {
			return nil, 0, err
		}
		data, next = append(data, piece...), next+int64(len(piece))
	}
	// Unless the caller or the log's end chose the place, the piece starts and ends between lines.
	if cut := bytes.LastIndexByte(data, '\n') + 1; next < end && cut > 0 {
		data, next = data[:cut], from+int64(cut)
	}
	if from != cursor && from > 1 {
		data = data[bytes.IndexByte(data, '\n')+1:]
	}
	return data, next, nil
}

// readPiece returns nothing for a segment that has just been rotated away.
func readPiece(path string, offset, size int64) ([]byte, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.NewSectionReader(f, offset, size))
}
