// Package collector deletes the files that no checkpoint needs any more, and notices the files that storage has lost.
package collector

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
)

// Garbage returns the names that no checkpoint needs or ever will. Its arguments come from one reading of a
// job's record. needed holds the files of the checkpoints that the record retains or pins. floor is the id of
// the newest of those checkpoints, or of the latest attempt's first checkpoint if that is higher.
//
// No other checkpoint below floor can still complete. A later checkpoint refers only to files of one that the
// record keeps, and to files that are named for floor or a later id. So the answer stays right however late it is acted
// on, even by a leader that has been deposed since.
//
// A checkpoint has only one recorded manifest. Any other in its folder is a deposed leader's, and is garbage too.
//
// The files of the named followers stay, whatever checkpoint they are named for. An attempt may yet build on them.
func Garbage(names []string, floor uint64, needed map[string]bool, followers string) []string {
	var garbage []string
	for _, name := range names {
		id, ok := checkpoint.IDOf(name)
		besideRecorded := checkpoint.IsManifest(name) && needed[checkpoint.MarkName(&weirpb.File{Name: name})]
		if ok && (id < floor || besideRecorded) && !needed[name] && !checkpoint.WrittenBy(followers, name) {
			garbage = append(garbage, name)
		}
	}
	return garbage
}

// An UnreadableError says that damage hides which files a kept checkpoint needs.
type UnreadableError struct {
	Manifest string
	Err      error
}

func (e *UnreadableError) Error() string { return e.Err.Error() }
func (e *UnreadableError) Unwrap() error { return e.Err }

// spareManifests is how many manifests a collector remembers beyond those that its last pass kept.
const spareManifests = 8

// A Collector deletes the [Garbage] of one run, and notices what storage has lost. It is safe for concurrent use.
type Collector struct {
	run storage.Storage

	mu sync.Mutex
	// known caches the list of files of the manifests that were used most recently, oldest first.
	known []manifestNeeds
	// kept is how many manifests the last pass kept.
	kept int
}

type manifestNeeds struct {
	manifest string
	files    []*weirpb.File
}

// New returns the collector of a run's folder.
func New(run storage.Storage) *Collector { return &Collector{run: run} }

// Learn tells the collector of a manifest's parts and their files, so that it need not read them.
func (c *Collector) Learn(manifest *weirpb.File, files []*weirpb.File) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.known = slices.DeleteFunc(c.known, func(n manifestNeeds) bool { return n.manifest == manifest.Name })
	c.known = slices.Delete(c.known, 0, max(0, len(c.known)+1-c.kept-spareManifests))
	c.known = append(c.known, manifestNeeds{manifest.Name, files})
}

// Collect deletes each file that is named for a checkpoint below floor, unless a manifest in keep needs it or
// the named followers wrote it. If it cannot read one of those manifests, it deletes nothing. The
// error is an [UnreadableError] if that manifest or one of its parts is damaged.
//
// It returns a [LostError] if storage lacks a file that the newest manifest in keep needs, or any file in
// others.
func (c *Collector) Collect(ctx context.Context, floor uint64, keep []*weirpb.File, followers string, others ...*weirpb.File) error {
	c.mu.Lock()
	c.kept = len(keep)
	c.mu.Unlock()
	needed := make(map[string]bool)
	var newestID uint64
	var newestFiles []*weirpb.File
	for _, manifest := range keep {
		files, err := c.filesOf(ctx, manifest)
		if _, damaged := errors.AsType[*checkpoint.DamageError](err); damaged {
			return &UnreadableError{Manifest: manifest.Name, Err: err}
		}
		if err != nil {
			return err
		}
		c.Learn(manifest, files)
		needed[manifest.Name], needed[checkpoint.MarkName(manifest)] = true, true
		for _, f := range files {
			needed[f.Name] = true
		}
		if id, _ := checkpoint.IDOf(manifest.Name); id >= newestID {
			newestID, newestFiles = id, append(slices.Clip(files), manifest)
		}
	}
	listing, err := checkpoint.List(ctx, c.run)
	if err != nil {
		return err
	}
	removeErr := remove(ctx, c.run, Garbage(checkpoint.NamesOf(listing), floor, needed, followers))
	return cmp.Or(findLost(listing, slices.Concat(newestFiles, others)), removeErr)
}

// filesOf returns a manifest's parts and their files.
func (c *Collector) filesOf(ctx context.Context, manifest *weirpb.File) ([]*weirpb.File, error) {
	if files, ok := c.recall(manifest); ok {
		return files, nil
	}
	return checkpoint.ReadFileList(ctx, c.run, manifest)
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
