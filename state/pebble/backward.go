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
