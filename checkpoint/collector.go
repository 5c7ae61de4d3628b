package checkpoint

import (
	"context"
	"path"
	"slices"

	"golang.org/x/sync/errgroup"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
)

// deleters is how many objects are deleted at once.
const deleters = 8

// Garbage returns the names that no checkpoint needs or ever will. Its arguments
// come from one reading of a job's record: needed holds the files of the checkpoints
// that were retained or pinned, and floor is the newest of those or the first
// of the latest attempt, whichever is higher.
//
// No other checkpoint below floor can complete, and a later one refers only to
// files of the one before it, and to files named for floor or after. So the answer
// stays right however late it is acted on, even by a leader that has been deposed since.
func Garbage(names []string, floor uint64, needed map[string]bool) []string {
	var garbage []string
	for _, name := range names {
		if id, ok := IDOf(name); ok && id < floor && !needed[name] {
			garbage = append(garbage, name)
		}
	}
	return garbage
}

// NewestMark returns the highest checkpoint that names show as completed, or zero.
func NewestMark(names []string) (newest uint64) {
	for _, name := range names {
		if id, ok := IDOf(name); ok && isMark(name) {
			newest = max(newest, id)
		}
	}
	return newest
}

func isMark(name string) bool {
	return path.Base(name) == markName && path.Dir(path.Dir(name)) == "."
}

// A Collector deletes the [Garbage] of one run. It serves one call at a time.
type Collector struct {
	run storage.Storage
	// files remembers what each manifest needs, so that it is read only once.
	files map[string][]string
}

// NewCollector returns the collector of a run's folder.
func NewCollector(run storage.Storage) *Collector { return &Collector{run: run} }

// Collect deletes what is named for a checkpoint below floor and is needed by no
// manifest in keep. If it cannot read one of those, it deletes nothing.
func (c *Collector) Collect(ctx context.Context, floor uint64, keep []*weirpb.File) error {
	files, needed := make(map[string][]string), make(map[string]bool)
	for _, manifest := range keep {
		names, err := c.filesOf(ctx, manifest)
		if err != nil {
			return err
		}
		files[manifest.Name] = names
		for _, name := range names {
			needed[name] = true
		}
	}
	c.files = files
	names, err := Names(ctx, c.run)
	if err != nil {
		return err
	}
	return remove(ctx, c.run, Garbage(names, floor, needed))
}

func (c *Collector) filesOf(ctx context.Context, manifest *weirpb.File) ([]string, error) {
	if names, ok := c.files[manifest.Name]; ok {
		return names, nil
	}
	m, err := ReadManifest(ctx, c.run, manifest)
	if err != nil {
		return nil, err
	}
	// A part holds operator state and records in flight, so only its names are kept.
	names := make([][]string, len(m.Parts))
	err = eachPart(ctx, c.run, manifest, m, func(i int, part *weirpb.Part) {
		names[i] = []string{m.Parts[i].Name}
		for _, f := range FilesOf(part) {
			names[i] = append(names[i], f.Name)
		}
	})
	return append(slices.Concat(names...), manifest.Name, MarkName(manifest)), err
}

// Names lists every object of a folder.
func Names(ctx context.Context, folder storage.Storage) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	objects, err := folder.List(ctx, "")
	names := make([]string, len(objects))
	for i, object := range objects {
		names[i] = object.Name
	}
	return names, err
}

// Purge deletes every object of a folder.
func Purge(ctx context.Context, folder storage.Storage) error {
	names, err := Names(ctx, folder)
	if err != nil {
		return err
	}
	return remove(ctx, folder, names)
}

// remove deletes marks first, so that what is half deleted never passes for a snapshot.
func remove(ctx context.Context, folder storage.Storage, names []string) error {
	for _, marks := range []bool{true, false} {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(deleters)
		for _, name := range names {
			if isMark(name) == marks {
				group.Go(func() error {
					ctx, cancel := context.WithTimeout(ctx, stallTimeout)
					defer cancel()
					return folder.Delete(ctx, name)
				})
			}
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}
