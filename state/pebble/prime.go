package pebble

import (
	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/state/entries"
)

// A lookup that finds nothing costs about as much as scanning bytesPerMiss of the database.
const bytesPerMiss = 4 << 10

// primeLater is for a database that was opened from a snapshot's files, and so has keys that the filter lacks. Adding
// them reads the whole database, and only spares lookups of new keys. So the store waits until such lookups have cost
// as much as the scan would, and a restart reads nothing that the job does not ask for.
func (s *store) primeLater(files []*weirpb.File) {
	var size int64
	for _, f := range files {
		size += f.Size
	}
	s.missesToPrime = 1 + size/bytesPerMiss
}

// seekAndCount is [store.Seek] for a store that has yet to fill its filter.
func (s *store) seekAndCount(from []byte, visit func(*entries.Entry) bool) error {
	found := false
	err := s.view.Seek(from, func(e *entries.Entry) bool {
		found = true
		return visit(e)
	})
	if !found {
		s.missesToPrime--
		if s.missesToPrime == 0 {
			s.prime()
		}
	}
	return err
}

// prime adds to the filter, in the background, the keys of a database that was
// opened from a snapshot. It gives up on more than the filter could hold.
func (s *store) prime() {
	s.priming.Go(func() {
		left, keys := s.filter.capacity(), &addition{filter: s.filter}
		err := s.db.Scan(nil, []byte{indexMark}, func(e *entries.Entry) bool {
			keys.add(e)
			left--
			return left > 0 && s.ctx.Err() == nil
		})
		keys.flush()
		// If the scan failed, the filter stays incomplete. Lookups then go to the database, and report the error
		// themselves.
		s.filter.complete.Store(err == nil && left > 0 && s.ctx.Err() == nil)
	})
}
