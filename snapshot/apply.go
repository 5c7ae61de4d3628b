package snapshot

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/collector"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/internal/retry"
)

// Preview says what an edit would do to the snapshot.
func (r *Reader) Preview(ctx context.Context, edit *Edit) (*weirpb.EditReport, error) {
	a := &application{reader: r, edit: edit, now: time.Now()}
	_, err := a.run(ctx)
	return a.report, err
}

// WriteSavepoint writes the snapshot, with an edit applied, as a savepoint in an empty folder. Unlike [Export] it
// keeps the commits of a checkpoint, since they may not be finished. After a failure it leaves the folder empty.
func (r *Reader) WriteSavepoint(ctx context.Context, edit *Edit, to storage.Storage) (*weirpb.EditReport, error) {
	names, err := checkpoint.Names(ctx, to)
	if err != nil {
		return nil, err
	}
	if len(names) > 0 {
		return nil, errors.New("the folder for the new savepoint is not empty: name a new one")
	}
	a := &application{reader: r, edit: edit, now: time.Now(), to: to, standsAlone: true}
	manifest, err := a.run(ctx)
	var f *weirpb.File
	if err == nil {
		f, err = checkpoint.WriteManifest(ctx, to, manifestName, manifest)
	}
	if err == nil {
		err = checkpoint.MarkCompleted(ctx, to, f)
	}
	if err != nil {
		return nil, errors.Join(err, collector.Purge(context.WithoutCancel(ctx), to))
	}
	return a.report, nil
}

// NextCheckpoint describes the checkpoint that [Reader.WriteCheckpoint] makes.
type NextCheckpoint struct {
	ID uint64
	// Manifest is its manifest's name, which no other writer may use. The names of its new files are made from it.
	Manifest string
	// Committed says that the commits of the snapshot are finished, so that they are left out.
	Committed bool
	// Now is the time from which the TTLs of new entries count.
	Now time.Time
}

// WriteCheckpoint writes a checkpoint, with an edit applied, as a later checkpoint in the same folder. It writes the
// keyed state of each subtask that the edit touches anew, so nothing is left there of a removed entry. The other
// subtasks keep their files. It leaves the mark to the caller, tries once, and may be called again.
func (r *Reader) WriteCheckpoint(ctx context.Context, edit *Edit, next NextCheckpoint) (*weirpb.Completed, *weirpb.EditReport, error) {
	a := &application{reader: r, edit: edit, now: next.Now, to: r.storage, committed: next.Committed}
	a.prefix = path.Join(path.Dir(next.Manifest), "edit-"+path.Base(next.Manifest)) + "-"
	manifest, err := a.run(ctx)
	if err != nil {
		return nil, nil, err
	}
	manifest.Barrier = &weirpb.Barrier{Checkpoint: next.ID, Kind: manifest.GetBarrier().GetKind()}
	f, err := checkpoint.WriteManifest(ctx, a.to, next.Manifest, manifest)
	return &weirpb.Completed{Barrier: manifest.Barrier, Manifest: f, StateBytes: a.stateBytes, UploadedBytes: a.uploadedBytes}, a.report, err
}

// An application applies one edit to one snapshot.
type application struct {
	reader *Reader
	edit   *Edit
	now    time.Time
	// to gets the new files, whose names start with prefix. It is nil for a preview.
	to     storage.Storage
	prefix string
	// standsAlone says that the result can refer to no file of the snapshot.
	standsAlone bool
	committed   bool

	// snap starts as a copy of the reader's snapshot, and becomes the result.
	snap                      *checkpoint.Snapshot
	report                    *weirpb.EditReport
	stateBytes, uploadedBytes int64
}

// A patch is the changes to one state, while they are applied.
type patch struct {
	*weirpb.Patch
	// state is the snapshot's own declaration.
	state *weirpb.State
	path  string
	tally *weirpb.EditReport_Tally
}

// run writes all but the manifest, which it returns.
func (a *application) run(ctx context.Context) (*weirpb.Manifest, error) {
	old := a.reader.snap
	a.snap = new(*old)
	a.snap.Manifest, a.snap.Parts = proto.CloneOf(old.Manifest), nil
	for _, part := range old.Parts {
		a.snap.Parts = append(a.snap.Parts, proto.CloneOf(part))
	}
	manifest := a.snap.Manifest
	manifest.Backend = BackendOf(old)
	a.report = &weirpb.EditReport{Checkpoint: manifest.GetBarrier().GetCheckpoint()}
	patches, err := a.patchesByOperator()
	if err != nil {
		return nil, retry.Permanent(err)
	}
	for i, operator := range old.Plan.Operators {
		if err := a.editOperator(ctx, operator, patches[operator.Id], fmt.Sprint(a.prefix, "entries-", i)); err != nil {
			return nil, err
		}
	}
	a.report.Tallies = slices.DeleteFunc(a.report.Tallies, func(t *weirpb.EditReport_Tally) bool { return t.Added+t.Changed+t.Removed == 0 })
	if a.to == nil {
		return manifest, nil
	}
	for i, part := range a.snap.Parts {
		manifest.Parts[i], err = checkpoint.WritePart(ctx, a.to, fmt.Sprint(a.prefix, "part-", i), part)
		if err != nil {
			return nil, err
		}
		a.uploadedBytes += manifest.Parts[i].Size
		for _, f := range append(checkpoint.FilesOf(part), manifest.Parts[i]) {
			a.stateBytes += f.Size
		}
	}
	return manifest, nil
}

// patchesByOperator refuses an edit that was encoded for other states than the snapshot's.
func (a *application) patchesByOperator() (map[string][]*patch, error) {
	if err := a.checkErasureIsWhole(); err != nil {
		return nil, err
	}
	patches := map[string][]*patch{}
	for i, p := range a.edit.stored.Patches {
		name, operator := plan.StateName(p.Operator, p.State.GetName()), a.snap.Plan.Operator(p.Operator)
		state := operator.State(p.State.GetName())
		if state == nil || plan.CheckState(p.State, state) != nil || state.TtlMicros != p.State.TtlMicros ||
			!codec.SameSchema(state.ValueSchema, p.State.ValueSchema) || !codec.SameSchema(operator.KeySchema, p.KeySchema) {
			return nil, fmt.Errorf("state %s has changed since the edit was checked against it: make the edit again", name)
		}
		patches[p.Operator] = append(patches[p.Operator], &patch{p, state, a.edit.paths[i], a.tallyOf(name)})
	}
	return patches, nil
}

// checkErasureIsWhole refuses an erasure that would miss a state, since an upgrade or a rollback has brought that
// state, or changed the type of its keys, after the erasure was drafted.
func (a *application) checkErasureIsWhole() error {
	if !a.edit.Erases() {
		return nil
	}
	unknown := statesByKeyType(a.snap.Plan)
	for _, known := range a.edit.stored.KnownStates {
		delete(unknown, known)
	}
	if len(unknown) > 0 {
		return fmt.Errorf("state %s is new since the erasure was checked, and may hold the key: make the edit again", slices.Min(slices.Collect(maps.Values(unknown))))
	}
	return nil
}

// statesByKeyType returns the name of each state, under a text that also tells which keys fit that state.
func statesByKeyType(p *plan.Plan) map[string]string {
	names := map[string]string{}
	for _, operator := range p.Operators {
		for _, state := range operator.States {
			name := plan.StateName(operator.Id, state.Name)
			names[fmt.Sprintf("%q %d %q %q", name, state.Kind, operator.KeySchema, state.MapKeySchema)] = name
		}
	}
	return names
}

func (a *application) editOperator(ctx context.Context, operator *plan.Operator, patches []*patch, filePrefix string) error {
	_, subtasks := a.snap.Operator(operator.Id)
	if len(patches) > 0 && slices.Contains(subtasks, nil) {
		return damaged(a.reader.manifest, fmt.Errorf("lacks a part of operator %q", operator.Id))
	}
	subtasks = slices.DeleteFunc(subtasks, func(saved *weirpb.OperatorSnapshot) bool { return saved == nil })
	var keyed []*patch
	for _, p := range patches {
		if plan.InBackend(p.state.Kind) {
			keyed = append(keyed, p)
		} else {
			p.editItems(subtasks)
		}
	}
	for _, saved := range subtasks {
		if err := a.carryCommits(ctx, saved); err != nil {
			return err
		}
	}
	if a.edit.Erases() {
		a.eraseUnfinishedWork(operator, subtasks)
	}
	return a.editKeyed(ctx, keyed, subtasks, filePrefix)
}

// carryCommits leaves out the commits that are finished, and copies the staged output of the others if need be.
func (a *application) carryCommits(ctx context.Context, saved *weirpb.OperatorSnapshot) error {
	if a.committed {
		saved.Commits = nil
	}
	if !a.standsAlone {
		return nil
	}
	staged := checkpoint.FilesOf(&weirpb.Part{Operators: []*weirpb.OperatorSnapshot{{Commits: saved.Commits}}})
	return copyFiles(ctx, a.reader.storage, staged, a.to)
}
