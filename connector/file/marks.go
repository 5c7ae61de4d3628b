package file

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"strings"

	"github.com/weirstream/weir/stream"
)

// The subtasks of a sink never hear from each other, and commit at their own pace. So they agree that a folder is complete
// by way of notes: empty, hidden files in the output folder, whose names say all. After it has published its files, a subtask
// leaves a note for each folder that it has begun, and one of its progress. It then lists the notes of all subtasks, and marks
// the folders that all have finished. The subtask that finishes a folder last is sure to see the notes of the others.
//
// Notes count only within one attempt. The next attempt reports the unmarked folders again, from its state.

// markName is the name that Hadoop, Spark and Flink give to the same mark.
const markName = "_SUCCESS"

// The number in the names of notes is the version of their format.
const (
	notesFormat        = "%s%04d-note1-"
	progressNoteFormat = "progress_%d_%d_%d_%d"
	folderNoteFormat   = "folder_%d_%s"
)

// progressReport is the part of a batch that concerns marks. Snapshots hold it, so its fields may be added to, and never changed.
type progressReport struct {
	// Notes starts the names of the attempt's notes, and Subtasks is its parallelism.
	Notes    string
	Subtasks int
	Note     progressNote
	Begun    []period
}

// progressNote says how far a subtask has come.
type progressNote struct {
	// Of a subtask's notes, the one with the highest number counts.
	Subtask, Number int
	// The subtask has published its files of the periods that end by Finished. Its watermark has passed those that end by Reached.
	// The two differ while it is idle: it then holds back only the periods for which it has an open file.
	Finished, Reached int64
}

func (n progressNote) name() string {
	return fmt.Sprintf(progressNoteFormat, n.Subtask, n.Number, n.Finished, n.Reached)
}

func (p period) noteName() string {
	return fmt.Sprintf(folderNoteFormat, p.End, url.QueryEscape(p.Folder))
}

// reportProgress returns what a checkpoint's commit is to say, or nil if nothing is new. The drafts that were due have ended.
func (w *writer) reportProgress(c stream.Checkpoint) *progressReport {
	p := w.periods
	report := &progressReport{Notes: "." + fmt.Sprintf(notesFormat, w.prefix, w.s.Attempt()), Subtasks: w.s.Parallelism(), Begun: p.fresh}
	note := progressNote{Subtask: w.s.Index(), Number: p.told.Number, Finished: p.reached, Reached: p.reached}
	if p.idle {
		note.Finished = afterAll
		for folder := range w.drafts {
			note.Finished = min(note.Finished, p.ends[folder]-1)
		}
	}
	woke := p.told.Finished > p.told.Reached && (p.wrote || !p.idle)
	if waiting := p.save(w.drafts); !waiting && !woke && note == p.told && len(p.fresh) == 0 && !c.Final() {
		p.wrote = false
		return nil
	}
	if woke {
		// The others must stop going on without this subtask before any of them commits this checkpoint.
		halt := progressNote{Subtask: note.Subtask, Number: note.Number + 1, Finished: beforeAll, Reached: beforeAll}
		c.Await(func(ctx context.Context) error { return w.files.touch(ctx, w.root+"/"+report.Notes+halt.name()) })
	}
	note.Number += 2
	report.Note, p.told, p.fresh, p.wrote = note, note, nil, false
	return report
}

// markComplete leaves the batch's notes, and marks the folders that are complete.
func (c *committing) markComplete(ctx context.Context) error {
	if c.Progress == nil {
		return nil
	}
	for _, begun := range c.Progress.Begun {
		if err := c.files.touch(ctx, c.note(begun.noteName())); err != nil {
			return err
		}
	}
	if err := c.files.touch(ctx, c.note(c.Progress.Note.name())); err != nil {
		return err
	}
	progress, begun, err := c.readNotes(ctx)
	if err != nil {
		return err
	}
	complete := completeBy(progress, c.Progress.Subtasks)
	for _, one := range begun {
		if one.End > complete {
			continue
		}
		if err := c.mark(ctx, one.Folder); err != nil {
			return err
		}
		c.litter.add(c.files, c.note(one.noteName()))
	}
	over := isOver(progress, c.Progress.Subtasks)
	for _, note := range progress {
		if over || note.Subtask == c.Progress.Note.Subtask && note.Number < c.Progress.Note.Number {
			c.litter.add(c.files, c.note(note.name()))
		}
	}
	if !c.restored() {
		c.periods.complete.Store(max(complete, c.periods.complete.Load()))
	}
	return nil
}

func (c *committing) note(name string) string { return c.Root + "/" + c.Progress.Notes + name }

func (c *committing) readNotes(ctx context.Context) (progress []progressNote, begun []period, err error) {
	names, err := c.files.names(ctx, c.Root, c.Progress.Notes)
	for _, name := range names {
		name = strings.TrimPrefix(name, c.Progress.Notes)
		var note progressNote
		var one period
		if _, err := fmt.Sscanf(name, progressNoteFormat, &note.Subtask, &note.Number, &note.Finished, &note.Reached); err == nil {
			progress = append(progress, note)
		} else if _, err := fmt.Sscanf(name, folderNoteFormat, &one.End, &one.Folder); err == nil {
			one.Folder, err = url.QueryUnescape(one.Folder)
			if err == nil && fs.ValidPath(one.Folder) {
				begun = append(begun, one)
			}
		}
	}
	return progress, begun, err
}

// completeBy returns a time by which every period has ended that all subtasks have finished, and that some watermark has passed.
func completeBy(notes []progressNote, subtasks int) int64 {
	latest := map[int]progressNote{}
	for _, note := range notes {
		if note.Number > latest[note.Subtask].Number {
			latest[note.Subtask] = note
		}
	}
	if len(latest) < subtasks {
		return beforeAll
	}
	finished, reached := int64(afterAll), int64(beforeAll)
	for _, note := range latest {
		finished, reached = min(finished, note.Finished), max(reached, note.Reached)
	}
	return min(finished, reached)
}

// isOver reports whether every subtask has left its note of the job's final checkpoint.
func isOver(notes []progressNote, subtasks int) bool {
	for _, note := range notes {
		if note.Reached == afterAll {
			subtasks--
		}
	}
	return subtasks == 0
}

// mark leaves a mark that is there alone, since a reader may act on each writing of it.
func (c *committing) mark(ctx context.Context, folder string) error {
	name := c.Root + "/" + folder + "/" + markName
	if _, err := c.files.stat(ctx, name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return c.files.touch(ctx, name)
}
