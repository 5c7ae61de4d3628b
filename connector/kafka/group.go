package kafka

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/weirstream/weir/stream"
)

// farewellTimeout bounds a request that is a courtesy, made as a client closes.
const farewellTimeout = 2 * time.Second

// groupCommitter tells a consumer group the offsets of the latest complete
// checkpoint. Nothing depends on that, so a failure is only logged.
type groupCommitter struct {
	client *client
	group  string
	log    *zap.Logger

	offered signal
	pending atomic.Pointer[[]stream.Split[Position]]
}

func newGroupCommitter(c *client, group string, log *zap.Logger) *groupCommitter {
	return &groupCommitter{client: c, group: group, log: log, offered: newSignal()}
}

func (g *groupCommitter) offer(splits []stream.Split[Position]) {
	g.pending.Store(&splits)
	g.offered.raise()
}

func (g *groupCommitter) run(ctx context.Context) error {
	for {
		select {
		case <-g.offered:
			g.commitPending(ctx, requestTimeout)
		case <-ctx.Done():
			return nil
		}
	}
}

// finish commits what the job's last checkpoint offered, once run has returned.
func (g *groupCommitter) finish() { g.commitPending(context.Background(), farewellTimeout) }

func (g *groupCommitter) commitPending(ctx context.Context, timeout time.Duration) {
	splits := g.pending.Load()
	if splits == nil {
		return
	}
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := g.commit(bounded, *splits); err == nil {
		g.pending.CompareAndSwap(splits, nil)
	} else if ctx.Err() == nil {
		g.log.Warn("could not commit offsets, so the group shows too much lag; it must have no members", zap.String("group", g.group), zap.Error(err))
	}
}

func (g *groupCommitter) commit(ctx context.Context, splits []stream.Split[Position]) error {
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group = g.group
	for _, split := range splits {
		i := slices.IndexFunc(request.Topics, func(t kmsg.OffsetCommitRequestTopic) bool { return t.Topic == split.Name })
		if i < 0 {
			i = len(request.Topics)
			request.Topics = append(request.Topics, kmsg.OffsetCommitRequestTopic{Topic: split.Name, TopicID: split.Position.TopicID})
		}
		p := kmsg.NewOffsetCommitRequestTopicPartition()
		p.Partition, p.Offset, p.LeaderEpoch = int32(split.Index), split.Position.Offset, split.Position.Epoch
		request.Topics[i].Partitions = append(request.Topics[i].Partitions, p)
	}
	response, err := request.RequestWith(ctx, g.client)
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
		}
	}
	return err
}

// groupOffsets returns what a consumer group has committed, or noOffset.
func (c *client) groupOffsets(ctx context.Context, group string, partitions []partitionID) (offsets, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group, request.RequireStable = group, true
	for topic, indexes := range byTopic(partitions) {
		request.Topics = append(request.Topics, kmsg.OffsetFetchRequestTopic{Topic: topic, Partitions: indexes})
	}
	found := offsets{}
	response, err := request.RequestWith(ctx, c)
	if err == nil && response.ErrorCode != kerr.GroupIDNotFound.Code {
		err = kerr.ErrorForCode(response.ErrorCode)
		for _, topic := range response.Topics {
			for _, p := range topic.Partitions {
				found[partitionID{topic.Topic, p.Partition}], err = p.Offset, cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
			}
		}
	}
	if err != nil {
		return nil, fmt.Errorf("fetch the offsets of group %s: %w", group, err)
	}
	return found, nil
}
