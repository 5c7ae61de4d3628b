package file

import (
	"maps"
	"sync"
	"time"
)

const (
	// forgetAfter is how long a file that was read is remembered once it is gone,
	// so that a folder that is briefly unmounted is not read twice.
	forgetAfter = 24 * time.Hour
	// goneAfter is how many listings must miss a file before it counts as gone. One can miss it while it is renamed.
	goneAfter = 2
)

// sighting is what the listings have shown of a file.
type sighting struct {
	entry
	// since is when it was first seen with its size and date.
	since time.Time
	// misses counts the listings in a row that have not had it, and missed is the time of the first.
	misses int
	missed time.Time
	// returned says that it was missing before it got its present stamp.
	returned bool
}

// seenAs returns the sighting after a listing that has the file.
func (s sighting) seenAs(file entry, now time.Time) sighting {
	next := sighting{entry: file, since: now, returned: s.misses > 0 || s.returned && s.stamp == file.stamp}
	if !s.since.IsZero() && file.stamp.sameWriting(s.stamp) {
		next.since = s.since
	}
	return next
}

// quiet returns how long the file has been unchanged: by its date, or by this host's clock if that says longer.
func (s sighting) quiet() time.Duration {
	if !s.local() {
		return time.Since(s.since)
	}
	return max(time.Since(s.since), time.Since(time.Unix(0, s.stamp.Modified)))
}

func (s sighting) local() bool { return s.stamp.Modified != 0 }

// sightings holds the files of all subtasks, by the name of their splits. Only List changes it, so List reads it with no lock.
type sightings struct {
	mu     sync.Mutex
	byName map[string]sighting
	// updated is closed by the next listing.
	updated chan struct{}
}

func newSightings() *sightings {
	return &sightings{byName: map[string]sighting{}, updated: make(chan struct{})}
}

// get returns what is known of a file, and a channel that is closed when more may be.
func (s *sightings) get(name string) (sighting, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen, known := s.byName[name]
	if !known {
		seen.misses = goneAfter
	}
	return seen, s.updated
}

// update takes in a listing. It reports whether a file is missing and not yet known to be gone.
func (s *sightings) update(found []namedFile, now time.Time) (inDoubt bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	present := make(map[string]bool, len(found))
	for _, file := range found {
		s.byName[file.split], present[file.split] = s.byName[file.split].seenAs(file.entry, now), true
	}
	for name, old := range s.byName {
		if present[name] || old.misses >= goneAfter {
			continue
		}
		old.misses++
		if old.misses == 1 {
			old.missed = now
		}
		s.byName[name], inDoubt = old, inDoubt || old.misses < goneAfter
	}
	maps.DeleteFunc(s.byName, func(_ string, old sighting) bool { return old.misses > 0 && now.Sub(old.missed) > forgetAfter })
	close(s.updated)
	s.updated = make(chan struct{})
	return inDoubt
}

// namedFile is a file, and the name of its splits. That is the path that it first had, or with Follow its inode.
type namedFile struct {
	entry
	split string
}

// recognize tells which of the found files have been seen before, and which are new.
//
// A file is first looked for where it was, then under any other name. What is left
// at the path of a file that is not found has replaced it, and takes over its position.
func (s *sightings) recognize(found []entry) (known []namedFile, unknown []entry) {
	byPath, byIdentity := map[string][]string{}, map[identity][]string{}
	for name, old := range s.byName {
		byPath[old.name] = append(byPath[old.name], name)
		byIdentity[old.stamp.identity()] = append(byIdentity[old.stamp.identity()], name)
	}
	listed, taken := make(map[string]bool, len(found)), make(map[string]bool, len(found))
	for _, file := range found {
		listed[file.name] = true
	}
	// match gives each file the candidate that fits it and was seen last, and returns the files that have none.
	match := func(files []entry, candidates func(entry) []string, fits func(old sighting, file entry) bool) (rest []entry) {
		for _, file := range files {
			best := ""
			for _, name := range candidates(file) {
				if old := s.byName[name]; !taken[name] && fits(old, file) && (best == "" || s.seenLater(name, best)) {
					best = name
				}
			}
			if best == "" {
				rest = append(rest, file)
				continue
			}
			known, taken[best] = append(known, namedFile{file, best}), true
		}
		return rest
	}
	atPath := func(file entry) []string { return byPath[file.name] }

	unknown = match(found, atPath, func(old sighting, file entry) bool { return old.stamp.mayBeSameFile(file.stamp) })
	unknown = match(unknown, func(file entry) []string { return byIdentity[file.stamp.identity()] }, func(old sighting, file entry) bool {
		// A reused inode or equal contents can look like a rename, so those count only
		// if the old file has only just gone, and not if both paths are simply still there.
		return old.stamp.isSameFile(file.stamp) ||
			old.stamp.mayBeSameFile(file.stamp) && old.misses < goneAfter && file.stamp.Size >= old.stamp.Size &&
				(!listed[old.name] || len(byPath[file.name]) == 0)
	})
	unknown = match(unknown, atPath, func(sighting, entry) bool { return true })
	return known, unknown
}

// seenLater orders two sightings in the same way on every subtask.
func (s *sightings) seenLater(name, other string) bool {
	a, b := s.byName[name], s.byName[other]
	switch {
	case a.misses != b.misses:
		return a.misses < b.misses
	case a.stamp.Changed != b.stamp.Changed:
		return a.stamp.Changed > b.stamp.Changed
	}
	return name > other
}

// nameFor returns a name for the splits of a new file. Its path may be taken, by a file that has been renamed since.
func (s *sightings) nameFor(file entry) string {
	name := file.name
	for at := startOf(file, 0, 0); s.byName[name].name != ""; at.Rewinds++ {
		name = file.name + "@" + at.generation()
	}
	return name
}
