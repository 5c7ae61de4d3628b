package pebble

import (
	"bytes"
	"cmp"
	"context"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/state/entries"
	"github.com/weirstream/weir/state/internal/lsm"
)

// After writing n entries, the store looks at leastSweep + sweepPace*n of each state
// with a TTL. So expired entries stay in proportion to live ones, and go when idle too.
const (
	leastSweep = 50_000
	sweepPace  = 2
)

// The sweeper goes round the states that have a TTL, and deletes what has expired.
// It runs between the writes of images, so an entry cannot change under it.
type sweeper struct {
	states []*weirpb.State
	hands  map[string][]byte // by state, the key to go on from
}

func (s *sweeper) sweep(ctx context.Context, db *lsm.DB, clocks *weirpb.KeyedSnapshot, written int) error {
	if s.hands == nil {
		s.hands = map[string][]byte{}
	}
	return db.Apply(ctx, func(run *lsm.Run) (err error) {
		for _, state := range entries.InKeyOrder(s.states) {
			from, to := lsm.Span(state.Name, entries.GroupsOf(clocks.Groups))
			if hand := s.hands[state.Name]; hand != nil {
				from = hand
			}
			delete(s.hands, state.Name)
			credit := leastSweep + sweepPace*written
			scanErr := db.Scan(from, to, func(e *entries.Entry) bool {
				credit--
				if credit < 0 {
					s.hands[state.Name] = bytes.Clone(e.Key)
					return false
				}
				if address, _ := entries.ParseAddress(e.Key); entries.Expired(clocks, state, address.Group, e.Expires) {
					err = run.Write(&entries.Entry{Op: entries.Delete, Key: e.Key})
				}
				return err == nil
			})
			if err := cmp.Or(err, scanErr); err != nil {
				return err
			}
		}
		return nil
	})
}
