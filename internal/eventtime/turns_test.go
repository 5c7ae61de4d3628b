package eventtime

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestManySplitsHoldTimeBackOnlyToWhereTheyBegin(t *testing.T) {
	const splits, length = 500, 100
	s, now := NewSource(&Settings{}, false), time.Unix(1e9, 0)
	var found Listing
	for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(splits) {
		found.Own = append(found.Own, Listed{ID: SplitID{"file", i}, Reopenable: true})
	}
	s.BeginListing(now, 0, true)
	s.EndListing(found, now)

	// Split i has the timestamps from i*length on. Each round reads one record, from the open split that is furthest behind.
	run, read, readWithNoWatermark := s.NewRun(NoWatermark), map[*Split]int{}, 0
	for !s.Ended() {
		for s.OpenNext(now) != nil {
			if len(s.turns.open) > maxTimedSplits+extraFirstLooks {
				t.Fatalf("%d splits are open", len(s.turns.open))
			}
		}
		sp := s.turns.open[0]
		for _, other := range s.turns.open {
			if other.Latest < sp.Latest {
				sp = other
			}
		}
		stamp, watermark, firstLook := int64(sp.ID.Index*length+read[sp]), s.Progress().Watermark, s.OnFirstLook(sp)
		if stamp < watermark {
			t.Fatalf("%v gives %d behind the watermark %d", sp.ID, stamp, watermark)
		}
		if watermark == NoWatermark {
			readWithNoWatermark++
		}
		run.Begin(sp)
		run.Examine(stamp, now.UnixMicro())
		s.EndRun(sp, &run, now)
		read[sp]++
		if parks := firstLook && s.MustPark(sp); parks || read[sp] == length {
			s.Closed(sp, parks)
		}
	}
	if len(read) != splits || readWithNoWatermark != splits {
		t.Errorf("read %d splits, and %d records before the first watermark", len(read), readWithNoWatermark)
	}
}
