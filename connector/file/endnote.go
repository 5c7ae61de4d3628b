package file

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/weirstream/weir/stream"
)

// endNote is the path of a note of where a followed file ended. If the worker crashes before the next
// checkpoint and the file has been deleted, the note tells the next attempt whether anything is lost.
// A note that is missing or cannot be read only makes that attempt report a loss.
type endNote string

// fileEnd is what a note says.
type fileEnd struct{ offset, lines int64 }

const endNoteFormat = "1: ended at byte %d after line %d\n"

func noteOf(s *stream.Subtask, file Stamp) endNote {
	return endNote(filepath.Join(s.NotesDir(), "ended-"+s.ID(), fmt.Sprint(file.Inode, "-", file.Born)))
}

// write also removes the source's old notes.
func (n endNote) write(at Position) error {
	folder := filepath.Dir(string(n))
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(string(n), fmt.Appendf(nil, endNoteFormat, at.Offset, at.Lines), 0o600); err != nil {
		return err
	}
	notes, err := os.ReadDir(folder)
	for _, note := range notes {
		if info, statErr := note.Info(); statErr == nil && time.Since(info.ModTime()) > forgetAfter {
			err = errors.Join(err, endNote(filepath.Join(folder, note.Name())).remove())
		}
	}
	return err
}

func (n endNote) read() (end fileEnd, ok bool) {
	text, err := os.ReadFile(string(n))
	if err == nil {
		_, err = fmt.Sscanf(string(text), endNoteFormat, &end.offset, &end.lines)
	}
	return end, err == nil
}

func (n endNote) remove() error { return disk{}.remove(context.Background(), string(n)) }
