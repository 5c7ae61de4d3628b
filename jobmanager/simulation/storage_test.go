package simulation

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/collector"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

// An object is a manifest, a part, or a file whose contents do not matter.
type object struct {
	manifest *weirpb.Manifest
	part     *part
	// changes holds the records that a subtask has read since the checkpoint before.
	changes positions
	// lost hides the object from listings.
	lost bool
}

func (w *world) put(run, name string, o *object) {
	if w.storage[run] == nil {
		w.storage[run] = make(map[string]*object)
	}
	if w.storage[run][name] != nil && (o.manifest != nil || o.part != nil) {
		violated("%s is written twice", name)
	}
	w.storage[run][name] = o
}

func (w *world) names(run string) []string { return slices.Sorted(maps.Keys(w.storage[run])) }

// readCheckpoint returns a checkpoint's parts and the names of all its objects, or the first that is missing.
func (w *world) readCheckpoint(run string, manifest *weirpb.File) (parts []*part, names []string, err error) {
	folder := w.storage[run]
	m := folder[manifest.Name]
	if m == nil {
		return nil, nil, errors.New(manifest.Name + " is missing")
	}
	names = append(names, manifest.Name)
	for _, f := range m.manifest.Parts {
		o := folder[f.Name]
		if o == nil {
			return nil, nil, errors.New(f.Name + " is missing")
		}
		parts, names = append(parts, o.part), append(append(names, f.Name), o.part.files...)
		for _, c := range o.part.commits {
			names = append(names, c.staged)
		}
	}
	for _, name := range names {
		if folder[name] == nil {
			return nil, nil, errors.New(name + " is missing")
		}
	}
	return parts, names, nil
}

func (w *world) needs(run string, manifests []*weirpb.File) (map[string]bool, error) {
	needed := make(map[string]bool)
	for _, manifest := range manifests {
		_, names, err := w.readCheckpoint(run, manifest)
		if err != nil {
			return nil, err
		}
		for _, name := range append(names, checkpoint.MarkName(manifest)) {
			needed[name] = true
		}
	}
	return needed, nil
}

// work does a chore. What it changes in storage may happen after the leader has
// abandoned it or died, like a request that is already on the wire.
func (l *leader) work(c lifecycle.Chore) {
	w, run := l.w, c.Record.Run
	step := func(gate string, do func() (*weirpb.File, error)) {
		w.step(gate, nil, func() {
			file, err := do()
			w.after(w.delay(), &l.process, func() {
				l.cluster.Done(c.ID, file, err)
				l.dispatch()
			})
		})
	}
	switch work := c.Work.(type) {
	case lifecycle.Audit:
		step("audits", func() (*weirpb.File, error) {
			if marked := checkpoint.NewestMark(w.names(run)); marked > work.Newest {
				return nil, fmt.Errorf("storage has checkpoint %d, but etcd knows only of %d", marked, work.Newest)
			}
			return nil, nil
		})
	case lifecycle.Store:
		step("manifests", func() (*weirpb.File, error) {
			w.put(run, work.Name, &object{manifest: work.Manifest})
			return &weirpb.File{Name: work.Name}, nil
		})
	case lifecycle.Mark:
		step("marks", func() (*weirpb.File, error) {
			w.jobs[run].mark(work.Manifest)
			w.put(run, checkpoint.MarkName(work.Manifest), &object{})
			return nil, nil
		})
	case lifecycle.Collect:
		// What to keep is read at once, and the listing and the deletes come late.
		needed, err := w.needs(run, work.Keep)
		step("deletes", func() (*weirpb.File, error) {
			if err == nil {
				w.delete(run, collector.Garbage(w.names(run), work.Floor, needed, work.Followers))
			}
			return nil, cmp.Or(err, w.findLost(c.Record))
		})
	case lifecycle.Export:
		step("exports", func() (*weirpb.File, error) { return w.export(c.Record, work) })
	case lifecycle.ExportScheduled:
		step("exports", func() (*weirpb.File, error) { return nil, w.exportScheduled(c.Record, work.Export) })
	case lifecycle.Discard:
		step("deletes", func() (*weirpb.File, error) {
			w.discard(c.Record.Name, work.Folder)
			return nil, nil
		})
	case lifecycle.Edit:
		w.step("edits", nil, func() {
			written, err := w.writeEdit(c.Record, work)
			w.after(w.delay(), &l.process, func() { l.tell(func() { l.cluster.Edited(c.ID, written, &weirpb.EditReport{}, err) }) })
		})
	case lifecycle.Vet:
		step("vets", func() (*weirpb.File, error) {
			if versionOf(work.Next.Program).incompatible {
				return nil, errors.New("the state does not fit")
			}
			return nil, nil
		})
	case lifecycle.Purge:
		w.checkPurge(c.Record)
		step("deletes", func() (*weirpb.File, error) {
			w.discard(c.Record.Name, work.Savepoints...)
			for _, run := range work.Runs {
				w.delete(run, w.names(run))
			}
			return nil, nil
		})
	}
}

func (w *world) delete(run string, names []string) {
	for _, name := range names {
		delete(w.storage[run], name)
	}
	w.tally["file deleted"] += len(names)
	if r := w.records[w.jobs[run].name]; len(names) > 0 && r.GetRun() == run {
		w.checkRestorable(r)
	}
}

func (w *world) export(r *weirpb.JobRecord, work lifecycle.Export) (*weirpb.File, error) {
	if work.To.Folder == "unwritable" {
		return nil, errors.New("permission denied")
	}
	parts, _, err := w.readCheckpoint(r.Run, work.Manifest)
	if err != nil {
		return nil, err
	}
	if kind := w.storage[r.Run][work.Manifest.Name].manifest.Barrier.Kind; kind == weirpb.Barrier_PERIODIC {
		violated("a savepoint is made of a %v checkpoint", kind)
	}
	saved := positionsOf(parts)
	for p, position := range saved {
		if w.jobs[r.Run].output[p] < position {
			violated("a savepoint is written before its output is committed")
		}
	}
	w.jobs[r.Run].savepoints[r.Operation.Id] = saved
	return work.Manifest, nil
}
