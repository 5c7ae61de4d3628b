package kafka

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"
)

const (
	// emptyAnswers is how many rounds in a row a leader must have nothing after an offset, before that is believed.
	emptyAnswers = 3
	// maxStallChecks is how many partitions are checked at once.
	maxStallChecks = 16
)

// stalls finds out why partitions get no records although they are not at their end.
//
// One cause is an error that franz-go retries in silence. The other is a gap: compaction can leave the last
// offsets of a partition without a record, and franz-go tells how far it has read only through records.
type stalls struct {
	client *client
	// seen holds the partitions that waited in the last round.
	seen map[partitionID]stall
}

type stall struct {
	offset int64
	// empty counts the rounds in a row in which the leader had nothing from the offset up to emptyTo.
	empty   int
	emptyTo int64
}

// check is one round. It takes the offsets at which partitions wait, and returns the ends of the gaps that begin there.
// It asks only about partitions that have not moved since the last round.
func (s *stalls) check(ctx context.Context, waiting offsets) (gaps offsets, err error) {
	before := s.seen
	s.seen = map[partitionID]stall{}
	var stuck []partitionID
	for p, offset := range waiting {
		s.seen[p] = stall{offset: offset}
		if was, ok := before[p]; ok && was.offset == offset {
			stuck = append(stuck, p)
		}
	}
	// Most often an open transaction is the cause, and then there is nothing to fetch.
	stable, err := s.client.offsets(ctx, stuck, lastStable)
	maps.DeleteFunc(stable, func(p partitionID, end int64) bool { return end <= waiting[p] })

	gaps = offsets{}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(maxStallChecks)
	for _, p := range slices.Collect(maps.Keys(stable)) {
		group.Go(func() error {
			now, gapEnd, err := s.checkOne(ctx, p, before[p])
			mu.Lock()
			defer mu.Unlock()
			s.seen[p] = now
			if gapEnd > now.offset {
				gaps[p] = gapEnd
			}
			return err
		})
	}
	if fetchErr := group.Wait(); fetchErr != nil {
		return gaps, fetchErr
	}
	return gaps, err
}

func (s *stalls) checkOne(ctx context.Context, p partitionID, was stall) (now stall, gapEnd int64, err error) {
	now = stall{offset: was.offset}
	got, err := s.client.fetchAt(ctx, p, was.offset, minPartitionBytes, lastStable)
	switch {
	case errors.Is(err, kerr.OffsetOutOfRange):
		return now, noOffset, nil // The partition's reader reports the loss.
	case err != nil || len(got.records) > 0:
		return now, noOffset, err
	case got.next > was.offset:
		return now, got.next, nil // The batches there hold no record.
	case got.emptyTo <= was.offset:
		return now, noOffset, nil
	}
	now.empty, now.emptyTo = was.empty+1, got.emptyTo
	if was.empty > 0 {
		now.emptyTo = min(was.emptyTo, got.emptyTo)
	}
	if now.empty < emptyAnswers {
		return now, noOffset, nil
	}
	// A leader also answers with nothing when its tiered storage is slow. Only what it has itself can be a gap.
	local, err := s.client.offsets(ctx, []partitionID{p}, localStart)
	if final(err) {
		return now, now.emptyTo, nil // A broker that does not know the question has no such storage.
	} else if err != nil || local[p] > was.offset {
		return now, noOffset, err
	}
	return now, now.emptyTo, nil
}
