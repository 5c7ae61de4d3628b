package kafka

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirstream/weir/stream"
)

const (
	// A partition with this many fetches waiting is full.
	queuedFetches = 2
	// patience is how long partitions with nothing to read wait for a full one before it
	// is paused. Pausing at once would cost more: it discards what was fetched ahead.
	patience = 20 * time.Millisecond
	// minPartitionBytes is the least that a fetch asks of a partition, however many there are.
	minPartitionBytes = 16 << 10
	// watchInterval is how often the ends of the partitions are asked for.
	watchInterval = time.Second
)

// fetcher shares one client among a subtask's partitions, which are read at different speeds.
//
// One goroutine polls, and queues each fetch for its partition. While a partition is full
// it does not poll, unless another has run dry: then it pauses the full ones first.
type fetcher struct {
	client *client
	s      *stream.Subtask
	// A fetch holds at most maxBytes, and maxPartitionBytes of one partition.
	maxBytes, maxPartitionBytes int32

	// changed wakes the poller, and added the watcher of ends.
	changed, added signal

	mu    sync.Mutex
	feeds map[partitionID]*feed
}

// signal wakes one goroutine, now or when it next waits.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// feed is what has arrived for one partition.
type feed struct {
	id      partitionID
	arrived signal
	// offset is how far the partition's records have been emitted.
	offset atomic.Int64

	// The rest is guarded by the fetcher's lock.
	queue  []fetch
	paused bool
	dry    bool
	// end is the high watermark as last heard. It is stale while its broker does not answer.
	end   int64
	stale bool
	// fetched is the offset after the last record that has arrived. No record lies between it and gapEnd.
	fetched, gapEnd int64
}

// reached is how far the partition has been read, counting a gap that follows.
func (fd *feed) reached() int64 {
	offset := fd.offset.Load()
	if offset < fd.fetched {
		return offset
	}
	return max(offset, fd.gapEnd)
}

// fetch is records or an error. With neither, it is only news of where the partition ends.
type fetch struct {
	kgo.FetchPartition
	topicID [16]byte
	// reconnections is the client's count of them when the fetch was delivered.
	reconnections int64
	// gapEnd is only in news. No record lies between those that have been taken and this offset.
	gapEnd int64
}

func newFetcher(c *client, s *stream.Subtask) *fetcher {
	return &fetcher{
		client: c, s: s, changed: newSignal(), added: newSignal(), feeds: map[partitionID]*feed{},
		maxBytes: c.OptValue(kgo.FetchMaxBytes).(int32), maxPartitionBytes: c.OptValue(kgo.FetchMaxPartitionBytes).(int32),
	}
}

// add starts to fetch a partition. It must be called only once for each, or a
// fetch from the first time could be taken for one from the second.
func (f *fetcher) add(p partitionID, at Position) *feed {
	fd := &feed{id: p, arrived: newSignal(), stale: true, fetched: at.Offset}
	fd.offset.Store(at.Offset)
	f.mu.Lock()
	f.feeds[p] = fd
	// Partitions share a fetch's bytes, so that memory does not grow with their number.
	share := max(f.maxBytes/int32(len(f.feeds)), minPartitionBytes)
	f.client.UpdateFetchMaxBytes(f.maxBytes, min(share, f.maxPartitionBytes))
	f.mu.Unlock()

	offset := kgo.NewOffset().At(at.Offset).WithEpoch(at.Epoch)
	f.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{p.topic: {p.index: offset}})
	f.added.raise()
	return fd
}

// remove stops fetching a partition for good.
func (f *fetcher) remove(fd *feed) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.feeds, fd.id)
	f.client.PauseFetchPartitions(byTopic([]partitionID{fd.id}))
	f.changed.raise()
}

// next waits for a partition's next fetch, or for news of its end. The high
// watermark in that is noOffset if nobody knows.
func (f *fetcher) next(ctx context.Context, fd *feed) (fetch, error) {
	if next, ok := f.take(fd, true); ok {
		return next, nil
	}
	select {
	case <-fd.arrived:
		next, _ := f.take(fd, false)
		return next, nil
	case <-ctx.Done():
		return fetch{}, ctx.Err()
	}
}

func (f *fetcher) take(fd *feed, willWait bool) (next fetch, ok bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	ok = len(fd.queue) > 0
	if ok {
		next = fd.queue[0]
		fd.queue = slices.Delete(fd.queue, 0, 1)
	} else {
		next.gapEnd = fd.gapEnd
	}
	next.HighWatermark = fd.end
	if fd.stale {
		next.HighWatermark = noOffset
	}
	fd.dry = !ok && willWait
	if fd.paused && len(fd.queue) < queuedFetches {
		fd.paused = false
		f.client.ResumeFetchPartitions(byTopic([]partitionID{fd.id}))
	}
	f.changed.raise()
	return next, ok
}

// run polls until the subtask stops.
func (f *fetcher) run(ctx context.Context) error {
	for f.awaitRoom(ctx) {
		fetches := f.client.PollFetches(ctx)
		if ctx.Err() != nil {
			break
		}
		// An error may explain the records that come with it, so it goes first.
		f.deliver(fetches, func(p kgo.FetchPartition) bool { return p.Err != nil })
		f.deliver(fetches, func(p kgo.FetchPartition) bool { return p.Err == nil && len(p.Records) > 0 })
	}
	return nil
}

func (f *fetcher) deliver(fetches kgo.Fetches, wanted func(kgo.FetchPartition) bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, response := range fetches {
		for _, topic := range response.Topics {
			for _, p := range topic.Partitions {
				if fd := f.feeds[partitionID{topic.Topic, p.Partition}]; fd != nil && wanted(p) {
					fd.receive(fetch{FetchPartition: p, topicID: topic.TopicID, reconnections: f.client.reconnections.Load()})
				}
			}
		}
	}
}

func (fd *feed) receive(next fetch) {
	fd.queue, fd.dry = append(fd.queue, next), false
	fd.end, fd.stale = max(fd.end, next.HighWatermark), next.Err != nil
	if loss, ok := errors.AsType[*kgo.ErrDataLoss](next.Err); ok {
		fd.end, fd.fetched, fd.gapEnd = loss.ResetTo, loss.ResetTo, 0
	}
	if len(next.Records) > 0 {
		fd.fetched, fd.gapEnd = next.Records[len(next.Records)-1].Offset+1, 0
	}
	fd.arrived.raise()
}

// awaitRoom waits until no partition that is being fetched is full. It reports false if the subtask stops first.
func (f *fetcher) awaitRoom(ctx context.Context) bool {
	var impatient <-chan time.Time
	for pause := false; ; {
		full, dry := f.survey(pause)
		if !full {
			return ctx.Err() == nil
		}
		if dry && impatient == nil {
			impatient = time.After(patience)
		}
		select {
		case <-f.changed:
		case <-impatient:
			pause = true
		case <-ctx.Done():
			return false
		}
	}
}

// survey reports whether a partition that is being fetched is full, and whether one has run dry.
func (f *fetcher) survey(pause bool) (full, dry bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var paused []partitionID
	for _, fd := range f.feeds {
		dry = dry || fd.dry
		if fd.paused || len(fd.queue) < queuedFetches {
			continue
		}
		full = !pause
		if pause {
			fd.paused, paused = true, append(paused, fd.id)
		}
	}
	if len(paused) > 0 {
		f.client.PauseFetchPartitions(byTopic(paused))
	}
	return full, dry
}

// watchEnds keeps asking where the partitions end, which the client tells only
// along with records. While Kafka is away, this is what the job's status shows.
func (f *fetcher) watchEnds(ctx context.Context) error {
	lag, stalled := f.s.Gauge("lag"), stalls{client: f.client}
	for {
		select {
		case <-f.added:
		case <-time.After(watchInterval):
		case <-ctx.Done():
			return nil
		}
		err := f.s.Retry(ctx, "reach Kafka", func(ctx context.Context) error {
			f.mu.Lock()
			partitions := slices.Collect(maps.Keys(f.feeds))
			f.mu.Unlock()
			ends, err := f.client.offsets(ctx, partitions, highWatermark)
			behind, waiting := f.noteEnds(partitions, ends)
			lag.Set(behind)
			gaps, stallErr := stalled.check(ctx, waiting)
			f.noteGaps(waiting, gaps)
			return f.client.explain(cmp.Or(err, stallErr))
		})
		if err != nil {
			return err
		}
	}
}

// noteEnds passes on the answers for the partitions that were asked about, and returns their lag.
// It also returns the offsets of those that have emitted all that has arrived, and are not at their end.
func (f *fetcher) noteEnds(asked []partitionID, ends offsets) (lag int64, waiting offsets) {
	waiting = offsets{}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, p := range asked {
		if fd := f.feeds[p]; fd != nil {
			end, answered := ends[p]
			fd.end, fd.stale = max(fd.end, end), !answered
			reached := fd.reached()
			lag += max(fd.end-reached, 0)
			if answered && fd.fetched <= reached && reached < end {
				waiting[p] = reached
			}
			fd.arrived.raise()
		}
	}
	return lag, waiting
}

// noteGaps passes on the gaps that were found after the offsets at which partitions waited, and still do.
func (f *fetcher) noteGaps(waiting, gaps offsets) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for p, end := range gaps {
		if fd := f.feeds[p]; fd != nil && fd.fetched <= waiting[p] {
			fd.gapEnd = end
			fd.arrived.raise()
		}
	}
}
