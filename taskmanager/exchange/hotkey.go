package exchange

import (
	"math/rand/v2"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/taskmanager/task"
)

const keySampleSize = 64

// keySample finds a hot key among recent records, at the cost of one copy for each run of them.
type keySample[K comparable] struct {
	keys  [keySampleSize]K
	taken int
	fresh bool

	hottest string
	share   float64
}

func (s *keySample[K]) add(run []K) {
	s.keys[s.taken%keySampleSize] = run[rand.IntN(len(run))]
	s.taken, s.fresh = s.taken+1, true
}

func (s *keySample[K]) report(stats *weirpb.Stats_Task) {
	if s.fresh && s.taken >= keySampleSize/4 {
		sample, counts := s.keys[:min(s.taken, keySampleSize)], map[K]int{}
		hottest := sample[0]
		for _, key := range sample {
			counts[key]++
			if counts[key] > counts[hottest] {
				hottest = key
			}
		}
		s.fresh, s.hottest, s.share = false, task.ValidText(DescribeKey(hottest)), float64(counts[hottest])/float64(len(sample))
	}
	stats.HotKey, stats.HotKeyShare = s.hottest, s.share
}
