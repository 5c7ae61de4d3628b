package kafka

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/zeebo/xxh3"
)

// A log that has lost its end gives the same offsets to other records. franz-go finds that out from the leader's
// epoch, but before Kafka 4.0 a broker that comes back from a crash may keep its epoch (KAFKA-18106). And before
// 2.8, a topic that was made anew has no new id. So the source also checks that the last record it read is still there.

// lastRecord is what a position remembers of the record before it. It is zero if nothing is remembered.
type lastRecord struct {
	// Time is the record's timestamp in milliseconds, and Sum a hash of its key and value.
	Time int64
	Sum  uint64
}

// remember must be called before a format sees the record, since a job may change its bytes.
func remember(r *kgo.Record) lastRecord {
	sum := xxh3.Hash(r.Value)
	if len(r.Key) > 0 {
		sum += 3 * xxh3.Hash(r.Key)
	}
	return lastRecord{Time: r.Timestamp.UnixMilli(), Sum: sum}
}

// usurper returns the record that has taken the offset of the last one that was read. It returns nil
// if that one is still there, or if retention or compaction has removed it.
func (c *client) usurper(ctx context.Context, p partitionID, at Position) (*kgo.Record, error) {
	if at.Last == (lastRecord{}) {
		return nil, nil
	}
	got, err := c.fetchAt(ctx, p, at.Offset-1, minPartitionBytes, highWatermark)
	switch {
	case errors.Is(err, kerr.OffsetOutOfRange):
		return nil, nil
	case err != nil || len(got.records) == 0:
		return nil, err
	case got.records[0].Offset != at.Offset-1 || remember(got.records[0]) == at.Last:
		return nil, nil
	}
	return got.records[0], nil
}

// checkLogEnd returns the position as it is, unless the partition no longer holds what was read last.
// Then it describes the loss, and returns the position to go on from, which is start or a later one.
func (c *client) checkLogEnd(ctx context.Context, p partitionID, at, start Position, end int64) (next Position, loss string, err error) {
	next = start
	if at.Offset > end {
		next.Offset, err = c.truncatedTo(ctx, p, at, end)
		return next, fmt.Sprintf("the partition now ends at offset %d, so it was truncated or made anew", end), err
	}
	other, err := c.usurper(ctx, p, at)
	switch {
	case other == nil:
		return at, "", err
	case start.TopicID == [16]byte{}:
		return start, madeAnew + ", or the partition was truncated", nil
	case at.Epoch >= 0 && other.LeaderEpoch > at.Epoch:
		return at, "", nil // The first fetch reports the loss, with the exact offset.
	}
	next.Offset, err = c.truncatedTo(ctx, p, at, other.Offset)
	return next, fmt.Sprintf("the partition was truncated to offset %d, as far as timestamps tell, so records that were read are gone", next.Offset), err
}

// truncatedTo estimates where a log was truncated, when no epoch tells: before
// the first record that is newer than the last one read, and at limit at the latest.
func (c *client) truncatedTo(ctx context.Context, p partitionID, at Position, limit int64) (int64, error) {
	if at.Last.Time <= 0 {
		return limit, nil
	}
	found, err := c.offsets(ctx, []partitionID{p}, place{time: at.Last.Time + 1})
	if err != nil || found[p] == noOffset {
		return limit, err
	}
	return min(found[p], limit), nil
}

// reconnections counts a client's new connections to brokers that it has fetched from. Any of them may follow a crash.
type reconnections struct {
	atomic.Int64
	fetchedFrom sync.Map // from a broker's id to nothing
}

// OnBrokerWrite implements [kgo.HookBrokerWrite].
func (r *reconnections) OnBrokerWrite(broker kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if kmsg.Key(key) == kmsg.Fetch {
		r.fetchedFrom.Store(broker.NodeID, nil)
	}
}

// OnBrokerConnect implements [kgo.HookBrokerConnect].
func (r *reconnections) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if _, fetched := r.fetchedFrom.Load(broker.NodeID); fetched && err == nil {
		r.Add(1)
	}
}
