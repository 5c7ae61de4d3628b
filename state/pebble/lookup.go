package pebble

import (
	"slices"

	"github.com/weirstream/weir/state/entries"
	"github.com/weirstream/weir/state/internal/lsm"
)

func (s *store) SeekBack(owner, last []byte, visit func(*entries.Entry) bool) error {
	if !s.filter.mayHave(owner) {
		return nil
	}
	end := lsm.After(owner)
	if last != nil {
		end = slices.Concat(owner, last, []byte{0})
	}
	return s.db.ScanBack(owner, end, visit)
}

// MayHave finds all the filter's words before it reads any, so that the cache misses overlap.
func (s *store) MayHave(owners [][]byte, may []bool) {
	if !s.filter.complete.Load() {
		for i := range may {
			may[i] = true
		}
		return
	}
	s.probes = s.probes[:0]
	for _, owner := range owners {
		word, mask := s.filter.locate(owner)
		s.probes = append(s.probes, probe{word, mask})
	}
	for i, p := range s.probes {
		may[i] = p.word.Load()&p.mask == p.mask
	}
}
