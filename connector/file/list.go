package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/weirstream/weir/stream"
)

// forgetAfter is how long a file that was read is remembered once it is gone,
// so that a folder that is briefly unmounted is not read twice.
const forgetAfter = 24 * time.Hour

// lister turns files into splits. Every subtask lists all files, and the splits
// of a file depend on nothing but its name and size, so they agree.
type lister struct {
	sourceConfig
	s       *stream.Subtask
	files   store
	pattern string
	limiter *rate.Limiter // nil with no rate
	listed  bool
	// savedRanges holds how restored files were cut, in case the job's options have changed.
	savedRanges map[string]int64

	mu sync.Mutex
	// seen holds the files of all subtasks, by split name. Only List changes it.
	seen map[string]sighting
}

type sighting struct {
	entry
	// missed is when the file was first found missing, or zero.
	missed time.Time
	// returned says that it was missing before it got its present stamp.
	returned bool
}

type split = stream.Split[Position]

type splitKey struct {
	name  string
	index int
}

// IsSeries implements [stream.Series].
func (l *lister) IsSeries() bool { return l.mode == watch }

// List implements [stream.Reader].
func (l *lister) List(ctx context.Context, listing *stream.Listing[Position]) error {
	if err := l.recall(listing.Restored); err != nil {
		return err
	}
	found, err := l.find(ctx)
	if err != nil {
		return err
	}
	if err := l.observe(found); err != nil {
		return err
	}
	known := map[splitKey]split{}
	for _, sp := range listing.Known {
		known[splitKey{sp.Name, sp.Index}] = sp
	}
	var all []split
	for _, file := range found {
		for _, sp := range l.splitsOf(file) {
			key := splitKey{sp.Name, sp.Index}
			if old, ok := known[key]; ok {
				l.revisit(listing, old)
				delete(known, key)
			} else {
				listing.Add(sp)
			}
			all = append(all, sp)
		}
	}
	for _, old := range known {
		l.revisit(listing, old)
	}
	l.shareRate(listing, all)
	if l.listed = true; l.mode != once {
		listing.Again(l.every)
	}
	return nil
}

// find lists the files. A path with nothing at it is a mistake, unless the job has read from it before.
func (l *lister) find(ctx context.Context) ([]entry, error) {
	found, err := l.files.find(ctx, l.pattern)
	first := len(found) == 0 && !l.listed && !l.hasReadFromPath()
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && first:
		return nil, stream.Fatal(fmt.Errorf("the input %s does not exist on the host that runs the job", l.pattern))
	case missing:
		return nil, nil
	case err == nil && len(found) == 0 && first && l.mode == once:
		return nil, stream.Fatal(fmt.Errorf("no file is at %s: check the path. Names that start with a dot are left out", l.pattern))
	case err == nil && l.mode == follow:
		err = checkFollowable(found)
	}
	return found, err
}

func (l *lister) hasReadFromPath() bool {
	for _, file := range l.seen {
		if matches, _ := matchPath(strings.Split(l.pattern, "/"), strings.Split(file.name, "/")); matches {
			return true
		}
	}
	return false
}

// nameOf returns the name of a file's splits.
func (l *lister) nameOf(file entry) string {
	if l.mode == follow {
		return fmt.Sprint("inode ", file.stamp.Inode)
	}
	return file.name
}

func (l *lister) splitsOf(file entry) (splits []split) {
	size := cmp.Or(l.savedRanges[file.name], l.rangeBytes)
	if packedName(file.name) {
		size = wholeFile
	}
	for i := range max(file.stamp.Size-1, 0)/size + 1 {
		at := Position{Path: file.name, Stamp: file.stamp, From: max(i*size-1, 0), Until: (i + 1) * size}
		splits = append(splits, split{Name: l.nameOf(file), Index: int(i), Position: at.rewound(), Endless: l.mode == follow})
	}
	return splits
}

func packedName(name string) bool { return path.Ext(name) == ".gz" || path.Ext(name) == ".zst" }

// recall notes the files of a snapshot. Nothing is being read yet.
func (l *lister) recall(restored []split) error {
	for _, sp := range restored {
		if followed := sp.Name != sp.Position.Path; followed != (l.mode == follow) {
			return stream.Fatal(errors.New("a source cannot change to or from Follow and keep its positions: give it a new id, and drop the old one's state"))
		}
		l.seen[sp.Name] = sighting{entry: entry{sp.Position.Path, sp.Position.Stamp}}
		if sp.Index == 0 {
			l.savedRanges[sp.Name] = sp.Position.Until
		}
	}
	return nil
}

// observe brings seen up to date.
func (l *lister) observe(found []entry) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	present := make(map[string]entry, len(found))
	for _, file := range found {
		present[l.nameOf(file)] = file
	}
	now, gone := time.Now(), map[Stamp]string{}
	for name, old := range l.seen {
		if _, ok := present[name]; ok {
			continue
		}
		if gone[old.stamp] = old.name; old.missed.IsZero() {
			old.missed = now
			l.seen[name] = old
		}
	}
	for name, file := range present {
		old, known := l.seen[name]
		if was, renamed := gone[file.stamp]; renamed && file.stamp.Inode != 0 && (!known || old.stamp != file.stamp) {
			reason := fmt.Sprintf("it was listed before as %s, and would be read twice: move it out of the input, or skip this to read it again", was)
			if err := l.s.SkipOrFail(stream.Reject{Position: file.name, Reason: reason}); err != nil {
				return err
			}
		}
		l.seen[name] = sighting{entry: file, returned: !old.missed.IsZero() || old.returned && old.stamp == file.stamp}
	}
	maps.DeleteFunc(l.seen, func(_ string, s sighting) bool { return !s.missed.IsZero() && now.Sub(s.missed) > forgetAfter })
	return nil
}

// revisit deals with a known split. If its file has changed, it is opened again
// at its position, where Read finds out whether the file has only grown.
func (l *lister) revisit(listing *stream.Listing[Position], sp split) {
	at := &sp.Position
	now, remembered := l.seen[sp.Name]
	// The reader of a followed file knows it better than the last listing that had it.
	changed := remembered && now.stamp != at.Stamp && (l.mode != follow || now.missed.IsZero())
	sp.Endless = l.mode == follow
	switch {
	case !sp.Finished && (l.listed || l.mode == follow || !changed):
		// It may be moving on just now, so its position is not this listing's to set.
		listing.Add(sp)
	case changed || !at.Done:
		if changed {
			at.Path, at.Stamp, at.Returned = now.name, now.stamp, now.returned && at.Done
		}
		at.Done = false
		listing.Forget(sp.Name, sp.Index)
		listing.Add(sp)
	case !remembered:
		listing.Forget(sp.Name, sp.Index)
	}
}

// shareRate gives the subtask the part of the job's rate that it has of the work, so that all end together.
func (l *lister) shareRate(listing *stream.Listing[Position], all []split) {
	if l.limiter == nil {
		return
	}
	saved := map[splitKey]Position{}
	for _, sp := range listing.Restored {
		saved[splitKey{sp.Name, sp.Index}] = sp.Position
	}
	var own, total float64
	for _, sp := range all {
		work := 1.0
		if l.mode == once {
			work = bytesLeft(sp.Position, saved[splitKey{sp.Name, sp.Index}])
		}
		if total += work; listing.Owns(sp.Name, sp.Index) {
			own += work
		}
	}
	share := 1 / float64(l.s.Parallelism())
	if own > 0 {
		share = own / total
	}
	l.limiter.SetLimit(rate.Limit(l.perSecond * share))
}

func bytesLeft(start, saved Position) float64 {
	end := min(start.Until, start.Stamp.Size)
	switch {
	case saved.Done && saved.Stamp.Size == start.Stamp.Size:
		return 0
	case packedName(start.Path) || saved.Offset >= end:
		return float64(end - start.From)
	}
	return float64(end - max(start.From, saved.Offset))
}
