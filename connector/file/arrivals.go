package file

import (
	"cmp"
	"slices"
	"time"
)

// moveWait is how long a new file waits if another is the same. S3 moves an object by a copy and a delete,
// and some tools move a file by a link and a delete.
const moveWait = 5 * time.Second

// arrivals holds back the new files that Watch should not take yet. They have no splits, so
// they hold no watermark, and nothing is lost if they go away.
type arrivals struct {
	held map[string]sighting // by path
	// latest is the time at which the latest file that has been taken came into the path.
	latest int64
}

// admit returns those of a listing's new files that are to be read.
func (l *lister) admit(known []namedFile, unknown []entry, now time.Time) (admitted []entry) {
	a, held := &l.arrivals, map[string]sighting{}
	if len(unknown) == 0 {
		a.held = nil
		return nil
	}
	present := map[identity]bool{}
	for _, file := range known {
		present[file.stamp.identity()] = true
	}
	var settling []sighting
	for _, file := range unknown {
		seen := a.held[file.name].seenAs(file, now)
		twin := present[file.stamp.identity()] && file.stamp.Size > 0
		switch {
		case workingName(file.name) && seen.quiet() < l.uploadWait, twin && !l.afresh && now.Sub(seen.since) < moveWait:
			held[file.name] = seen
			continue
		case seen.local() && seen.quiet() < l.settle && l.listed:
			settling = append(settling, seen)
		default:
			admitted, a.latest = append(admitted, file), max(a.latest, file.stamp.Changed)
		}
		present[file.stamp.identity()] = true
	}
	// A file that is still changing must hold the watermark if one that came after it is read. If
	// all such files held it, it would stand still for as long as a new one comes every second.
	slices.SortFunc(settling, func(x, y sighting) int { return cmp.Compare(x.began(), y.began()) })
	for _, seen := range settling {
		if seen.began() <= a.latest {
			admitted, a.latest = append(admitted, seen.entry), max(a.latest, seen.stamp.Changed)
		} else {
			held[seen.name] = seen
		}
	}
	a.held = held
	return admitted
}

// began returns the earliest time at which a local file is known to have been there.
func (s sighting) began() int64 { return cmp.Or(s.stamp.Born, s.stamp.Changed) }
