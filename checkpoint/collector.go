package checkpoint

import (
	"cmp"
	"context"
	"path"
	"slices"
	"sync"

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

// rememberedManifests is more than a run retains, pins and lends out at a time.
const rememberedManifests = 8

// A Collector deletes the [Garbage] of one run, and notices what storage has lost. It is safe for concurrent use.
type Collector struct {
	run storage.Storage

	mu sync.Mutex
	// known holds what the manifests that were used last need, oldest first.
	known []manifestNeeds
}

type manifestNeeds struct {
	manifest string
	files    []*weirpb.File
}

// NewCollector returns the collector of a run's folder.
func NewCollector(run storage.Storage) *Collector { return &Collector{run: run} }

// Learn tells the collector of a manifest's parts and their files, so that it need not read them.
func (c *Collector) Learn(manifest *weirpb.File, files []*weirpb.File) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.known = slices.DeleteFunc(c.known, func(n manifestNeeds) bool { return n.manifest == manifest.Name })
	c.known = slices.Delete(c.known, 0, max(0, len(c.known)+1-rememberedManifests))
	c.known = append(c.known, manifestNeeds{manifest.Name, files})
}

// Collect deletes what is named for a checkpoint below floor and is needed by no
// manifest in keep. If it cannot read one of those, it deletes nothing.
//
// It returns a [LostError] if storage lacks a file of the newest manifest in keep, or one of others.
func (c *Collector) Collect(ctx context.Context, floor uint64, keep []*weirpb.File, others ...*weirpb.File) error {
	needed := make(map[string]bool)
	var newestID uint64
	var newestFiles []*weirpb.File
	for _, manifest := range keep {
		files, err := c.filesOf(ctx, manifest)
		if err != nil {
			return err
		}
		c.Learn(manifest, files)
		needed[manifest.Name], needed[MarkName(manifest)] = true, true
		for _, f := range files {
			needed[f.Name] = true
		}
		if id, _ := IDOf(manifest.Name); id >= newestID {
			newestID, newestFiles = id, append(slices.Clip(files), manifest)
		}
	}
	listing, err := list(ctx, c.run)
	if err != nil {
		return err
	}
	removeErr := remove(ctx, c.run, Garbage(namesOf(listing), floor, needed))
	return cmp.Or(findLost(listing, slices.Concat(newestFiles, others)), removeErr)
}

// filesOf returns a manifest's parts and their files.
func (c *Collector) filesOf(ctx context.Context, manifest *weirpb.File) ([]*weirpb.File, error) {
	if files, ok := c.recall(manifest); ok {
		return files, nil
	}
	m, err := ReadManifest(ctx, c.run, manifest)
	if err != nil {
		return nil, err
	}
	// A part holds operator state and records in flight, so only its files are kept.
	files := make([][]*weirpb.File, len(m.Parts))
	err = eachPart(ctx, c.run, manifest, m, func(i int, part *weirpb.Part) { files[i] = append(FilesOf(part), m.Parts[i]) })
	return slices.Concat(files...), err
}

func (c *Collector) recall(manifest *weirpb.File) ([]*weirpb.File, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, n := range c.known {
		if n.manifest == manifest.Name {
			return n.files, true
		}
	}
	return nil, false
}

// Names lists every object of a folder.
func Names(ctx context.Context, folder storage.Storage) ([]string, error) {
	objects, err := list(ctx, folder)
	return namesOf(objects), err
}

func list(ctx context.Context, folder storage.Storage) ([]storage.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	return folder.List(ctx, "")
}

func namesOf(objects []storage.Object) []string {
	names := make([]string, len(objects))
	for i, object := range objects {
		names[i] = object.Name
	}
	return names
}

// Purge deletes every object of a folder.
func Purge(ctx context.Context, folder storage.Storage) error {
	names, err := Names(ctx, folder)
	if err != nil {
		return err
	}
	return remove(ctx, folder, names)
}

// PurgeUnfinished deletes what there is of a savepoint, unless it is marked as completed.
func PurgeUnfinished(ctx context.Context, folder storage.Storage) error {
	names, err := Names(ctx, folder)
	if err != nil || slices.Contains(names, markName) {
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
