package simulation

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

// A simulated edit appends its operation's id to a list in each part, and workers carry that list along as they
// would any state. So the list of a checkpoint shows an edit that was lost, applied twice, or applied though it failed.

// An editLog is what the checkers know of a run's edits.
type editLog struct {
	// edits is the list that the next checkpoint must have, and editsAt is that of each recorded checkpoint.
	edits   []string
	editsAt map[uint64][]string
	// applied holds every edit that was recorded, even if a rollback has undone it since.
	applied map[string]bool
	// editedFrom gives, for a checkpoint that an edit wrote, the one that it was made of.
	editedFrom map[uint64]uint64
	// erasedAt is the checkpoint of the latest erasure.
	erasedAt uint64
}

func newEditLog() editLog {
	return editLog{editsAt: make(map[uint64][]string), applied: make(map[string]bool), editedFrom: make(map[uint64]uint64)}
}

// edit asks for an edit. In an unruly world it asks again later, as a client does that has lost its leader.
func (w *world) edit(name string, erases bool) {
	request := &weirpb.EditStateRequest{Name: name, Id: w.newID("edit-"), Erases: erases, Patience: w.patience()}
	run := w.records[name].GetRun()
	ask := func() {
		w.ask("edit", func(c *lifecycle.Cluster) error {
			if c.Record(name).GetRun() != run {
				return errors.New("the job has been submitted anew")
			}
			if lifecycle.Knows(c.Record(name), request.Id) {
				w.tally["edit asked for again"]++
			}
			return c.Edit(request)
		})
	}
	ask()
	if w.chance(2) {
		w.after(w.upTo(3*time.Second), nil, ask)
	}
}

// writeEdit does what package snapshot does for an edit. It may fail halfway.
func (w *world) writeEdit(r *weirpb.JobRecord, work lifecycle.Edit) (*weirpb.Completed, error) {
	parts, _, err := w.readCheckpoint(r.Run, work.From.Manifest)
	if err != nil {
		return nil, err
	}
	kind := w.storage[r.Run][work.From.Manifest.Name].manifest.Barrier.Kind
	manifest := &weirpb.Manifest{Barrier: &weirpb.Barrier{Checkpoint: work.ID, Kind: kind}}
	for subtask, old := range parts {
		name := fmt.Sprint(path.Dir(work.Name), "/edit-", path.Base(work.Name), "-", subtask)
		edited := &part{version: old.version, positions: old.positions, files: old.files, edits: append(slices.Clone(old.edits), r.Operation.Id)}
		if !work.From.Committed {
			edited.commits = old.commits
		}
		if subtask == 0 || work.Changes.Erases { // The other subtasks keep their files.
			edited.files = []string{name + "-state"}
			w.put(r.Run, edited.files[0], &object{})
		}
		w.put(r.Run, name, &object{part: edited})
		manifest.Parts = append(manifest.Parts, &weirpb.File{Name: name})
	}
	if w.chance(8) {
		return nil, errors.New("the disk is full")
	}
	w.put(r.Run, work.Name, &object{manifest: manifest})
	return &weirpb.Completed{Barrier: manifest.Barrier, Manifest: &weirpb.File{Name: work.Name}}, nil
}

// checkEdit checks the write that records an edit's checkpoint.
func (j *job) checkEdit(before, after *weirpb.JobRecord) {
	op, from, to := before.Operation, newest(before), newest(after)
	id := to.Barrier.Checkpoint
	if attempt, used := j.attemptOf[id]; used {
		violated("%s and attempt %d both write a checkpoint %d", op.Id, attempt, id)
	}
	if j.applied[op.Id] {
		violated("%s is applied twice", op.Id)
	}
	old, _, _ := j.w.readCheckpoint(j.run, from.Manifest)
	edited, _, _ := j.w.readCheckpoint(j.run, to.Manifest)
	if positionsOf(old) != positionsOf(edited) {
		violated("%s moves the job from %v to %v", op.Id, positionsOf(old), positionsOf(edited))
	}
	j.attemptOf[id] = editor
	j.edits, j.applied[op.Id], j.editedFrom[id] = append(slices.Clone(j.edits), op.Id), true, from.Barrier.Checkpoint
	if op.GetEdit().Erases {
		j.erasedAt, j.promised = id, nil
	} else {
		j.promised = append(j.promised, from)
	}
	if !j.hasOutputOf(id) {
		j.w.tally["edit kept unfinished commits"]++
	}
	if !lifecycle.Active(before) {
		j.w.tally["ended job edited"]++
	}
}

// editor stands for an attempt's number where a checkpoint is an edit's.
const editor = 0

// isEditsCheckpoint reports whether a checkpoint that a write records comes from an edit, and not from an attempt.
func isEditsCheckpoint(before *weirpb.JobRecord, c *weirpb.Completed) bool {
	return before.Operation.GetEdit() != nil && strings.HasSuffix(c.Manifest.Name, "-"+before.Operation.Id)
}

// checkEditsOf checks that a checkpoint which is being recorded has each edit once, in every part.
func (j *job) checkEditsOf(c *weirpb.Completed) {
	parts, _, _ := j.w.readCheckpoint(j.run, c.Manifest)
	for _, part := range parts {
		if !slices.Equal(part.edits, j.edits) {
			violated("%s has the edits %v, and not %v", c.Manifest.Name, part.edits, j.edits)
		}
	}
	j.editsAt[c.Barrier.Checkpoint] = j.edits
}

// checkEditsOutcome checks that the user is told the truth about an edit.
func (j *job) checkEditsOutcome(op *weirpb.Operation, outcome *weirpb.Outcome) {
	switch applied := j.applied[op.Id]; {
	case outcome.Error == "" && !applied:
		violated("%s succeeds, but was not applied", op.Id)
	case outcome.Error != "" && applied && !strings.HasPrefix(outcome.Error, "the key is gone from the state"):
		violated("%s was applied, but fails: %s", op.Id, outcome.Error)
	case outcome.Error != "":
		j.w.tally["edit failed"]++
	case op.GetEdit().Erases:
		j.checkErased(op)
		j.w.tally["erasure done"]++
	default:
		j.w.tally["edit done"]++
	}
}

func (j *job) checkErased(op *weirpb.Operation) {
	for _, name := range j.w.names(j.run) {
		if id, _ := checkpoint.IDOf(name); id < j.erasedAt && j.recorded[id] && j.w.storage[j.run][name].manifest != nil {
			violated("%s succeeds, but %s is left", op.Id, name)
		}
	}
}

// takenAs returns the checkpoint that an attempt took, of which id is an edited version. That may be id itself.
func (j *job) takenAs(id uint64) uint64 {
	for j.editedFrom[id] != 0 {
		id = j.editedFrom[id]
	}
	return id
}
