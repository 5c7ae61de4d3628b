package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/weirstream/weir/stream"
)

// lister turns files into splits. Where subtasks share the files, each lists them all, and
// they agree because the splits of a file depend on nothing but its name and size.
type lister struct {
	sourceConfig
	s       *stream.Subtask
	files   store
	pattern string
	limiter *rate.Limiter // nil with no rate
	// listed says that the attempt has had a listing, and afresh that this one is the source's very first.
	listed, afresh bool
	// savedRanges holds how restored files were cut, in case the job's options have changed.
	savedRanges map[string]int64
	seen        *sightings
	arrivals    arrivals
	rotated     rotated
}

type split = stream.Split[Position]

type splitKey struct {
	name  string
	index int
}

// IsSeries implements [stream.Series].
func (l *lister) IsSeries() bool { return l.mode == watch }

// IsSolo implements [stream.Solo]. Only the subtask that has read a file can tell that a new name is the same file.
func (l *lister) IsSolo() bool { return l.mode == watch && !l.spread }

// List implements [stream.Reader].
func (l *lister) List(ctx context.Context, listing *stream.Listing[Position]) error {
	if l.IsSolo() && !listing.Owns("", 0) {
		listing.Again(l.every)
		return nil
	}
	l.afresh = listing.First
	if err := l.recall(listing.Restored); err != nil {
		return err
	}
	found, err := l.find(ctx)
	if err != nil {
		return err
	}
	now := time.Now()
	l.rotated.begin(now, l.retire)
	named := l.name(found, now)
	inDoubt := l.seen.update(named, now)
	l.shareRate(listing, l.addSplits(listing, named))
	l.listed = true
	switch {
	case l.mode == watch && (inDoubt || len(l.arrivals.held) > 0):
		listing.Again(min(l.every, time.Second))
	case l.mode != once:
		listing.Again(l.every)
	}
	return nil
}

// addSplits adds the splits of new files, revisits the known ones, and returns the splits of all the files.
func (l *lister) addSplits(listing *stream.Listing[Position], files []namedFile) (all []split) {
	known := make(map[splitKey]split, len(listing.Known))
	for _, sp := range listing.Known {
		known[splitKey{sp.Name, sp.Index}] = sp
	}
	for _, file := range files {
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
	return all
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
		return nil, stream.Fatal(fmt.Errorf("no file is at %s: check the path. Names that start with a dot or an underscore are left out", l.pattern))
	case err == nil && l.mode == follow:
		err = checkFollowable(found)
	}
	return found, err
}

func (l *lister) hasReadFromPath() bool {
	for _, file := range l.seen.byName {
		if matches, _ := matchPath(strings.Split(l.pattern, "/"), strings.Split(file.name, "/")); matches {
			return true
		}
	}
	return false
}

// followedPrefix starts the name of a followed file's split. No path starts with it.
const followedPrefix = "inode "

// name gives each file that is to be read the name of its splits, and keeps the files in the order of the listing.
func (l *lister) name(found []entry, now time.Time) (named []namedFile) {
	if l.mode == follow {
		for _, file := range found {
			named = append(named, namedFile{file, fmt.Sprint(followedPrefix, file.stamp.Inode)})
		}
		return named
	}
	named, unknown := l.seen.recognize(found)
	if l.mode == watch {
		unknown = l.admit(named, unknown, now)
	}
	for _, file := range unknown {
		named = append(named, namedFile{file, l.seen.nameFor(file)})
	}
	order := make(map[string]int, len(found))
	for i, file := range found {
		order[file.name] = i
	}
	slices.SortFunc(named, func(a, b namedFile) int { return order[a.name] - order[b.name] })
	return named
}

func (l *lister) splitsOf(file namedFile) (splits []split) {
	size := cmp.Or(l.savedRanges[file.split], l.rangeBytes)
	if packedName(file.name) {
		size = wholeFile
	}
	for i := range max(file.stamp.Size-1, 0)/size + 1 {
		at := startOf(file.entry, max(i*size-1, 0), (i+1)*size)
		splits = append(splits, split{Name: file.split, Index: int(i), Position: at, Endless: l.mode == follow, Reopenable: true})
	}
	return splits
}

// recall notes the files of a snapshot. Nothing is being read yet.
func (l *lister) recall(restored []split) error {
	now := time.Now()
	for _, sp := range restored {
		if strings.HasPrefix(sp.Name, followedPrefix) != (l.mode == follow) {
			return stream.Fatal(errors.New("a source cannot change to or from Follow and keep its positions: give it a new id, and drop the old one's state"))
		}
		seen := sighting{entry: sp.Position.file(), since: now}
		if sp.Position.Done && sp.Position.Returned {
			seen.misses, seen.missed = goneAfter, now
		}
		l.seen.byName[sp.Name] = seen
		if sp.Index == 0 {
			l.savedRanges[sp.Name] = sp.Position.Until
		}
	}
	return nil
}

// revisit deals with a known split. If its file has changed, it is opened again
// at its position, where Read finds out whether the file has only grown.
func (l *lister) revisit(listing *stream.Listing[Position], sp split) {
	at := sp.Position
	now, remembered := l.seen.byName[sp.Name]
	present := remembered && now.misses == 0
	sp.Endless, sp.Reopenable = l.mode == follow, true
	switch {
	case !sp.Finished && (l.listed || l.mode == follow):
		// It may be moving on just now, so its position is not this listing's to set.
		listing.Add(sp)
		return
	case !remembered:
		listing.Forget(sp.Name, sp.Index)
		return
	case present && now.entry != at.file():
		sp.Position = l.reopened(at, now)
	case !present && l.mode == follow && l.rotated.hasGrown(at):
		sp.Position.Done = false
	case at.Done && l.mode == watch:
		// The position keeps the fact that the file has gone, so that a crash does not lose it.
		sp.Position.Returned = !present
	}
	if sp.Position != at || sp.Finished && !at.Done {
		listing.Forget(sp.Name, sp.Index)
	}
	listing.Add(sp)
}

// reopened returns where to go on in a file that has been renamed, changed or replaced.
func (l *lister) reopened(at Position, now sighting) Position {
	next := at.in(now.entry)
	sameInode := at.Stamp.Inode != 0 && at.Stamp.Inode == now.stamp.Inode
	reused := sameInode && !at.Stamp.mayBeSameFile(now.stamp)
	maybeReused := sameInode && at.Path != now.name && !at.Stamp.isSameFile(now.stamp)
	// A local file can go and come back between two listings. Only a checksum of the whole tells that from a copy of the old one.
	replaced := l.mode == watch && now.local() && at.sumsAll() && !at.Stamp.mayBeSameFile(now.stamp)
	wasAway := at.Returned || now.returned || replaced || reused && l.mode != once
	next.Returned = at.Done && next.Unverified && (wasAway || maybeReused)
	switch {
	case l.mode == follow && reused:
		return next.rewound()
	case next.Returned && wasAway && !at.sumsAll() && !now.stamp.isSameFile(at.Stamp):
		// Nothing can show that it has the old contents, so it is a new file.
		return next.rewound()
	}
	return next
}
