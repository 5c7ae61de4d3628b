package kafka

import (
	"cmp"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type partitionID struct {
	topic string
	index int32
}

func (p partitionID) String() string { return fmt.Sprintf("topic %s partition %d", p.topic, p.index) }

func (p partitionID) at(offset int64) string { return fmt.Sprintf("%s offset %d", p, offset) }

func byTopic(partitions []partitionID) map[string][]int32 {
	topics := map[string][]int32{}
	for _, p := range partitions {
		topics[p.topic] = append(topics[p.topic], p.index)
	}
	return topics
}

// settings returns a topic's configuration.
func (c *client) settings(ctx context.Context, topic string) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}}
	settings := map[string]string{}
	response, err := request.RequestWith(ctx, c)
	if err == nil {
		for _, resource := range response.Resources {
			err = kerr.ErrorForCode(resource.ErrorCode)
			for _, config := range resource.Configs {
				if config.Value != nil {
					settings[config.Name] = *config.Value
				}
			}
		}
	}
	if err != nil {
		return nil, fmt.Errorf("describe the configs of topic %s: %w", topic, err)
	}
	return settings, nil
}

// place is what an offset is asked for by: a time in milliseconds, or one of the values below.
type place struct {
	time      int64
	isolation int8
}

var (
	logStart = place{time: -2}
	// localStart is before the records that a leader holds itself, and after those that are only in tiered storage.
	localStart = place{time: -4}
	// highWatermark is after all records, and lastStable before the first of any open transaction.
	highWatermark = place{time: -1}
	lastStable    = place{time: -1, isolation: 1}
)

// noOffset stands for an offset that does not exist.
const noOffset = -1

type offsets map[partitionID]int64

// offsets returns the offset of a place in each partition. With an error, it returns those that were answered.
// It names each leader's epoch, so that one that was deposed and does not know it gives an error and no old answer.
func (c *client) offsets(ctx context.Context, partitions []partitionID, at place) (offsets, error) {
	found := offsets{}
	if len(partitions) == 0 {
		return found, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel = at.isolation
	var failure error
	for topic, indexes := range byTopic(partitions) {
		info, err := c.recall(ctx, topic)
		if err != nil {
			failure = err
			continue
		}
		asked := kmsg.ListOffsetsRequestTopic{Topic: topic}
		for _, index := range indexes {
			p := kmsg.NewListOffsetsRequestTopicPartition()
			p.Partition, p.Timestamp = index, at.time
			if l, ok := info.leaders[partitionID{topic, index}]; ok {
				p.CurrentLeaderEpoch = l.epoch
			}
			asked.Partitions = append(asked.Partitions, p)
		}
		request.Topics = append(request.Topics, asked)
	}
	if len(request.Topics) == 0 {
		return found, failure
	}
	response, err := request.RequestWith(ctx, c)
	failure = cmp.Or(failure, err)
	if response != nil {
		for _, topic := range response.Topics {
			for _, p := range topic.Partitions {
				failure = cmp.Or(failure, kerr.ErrorForCode(p.ErrorCode))
				if p.ErrorCode == 0 {
					found[partitionID{topic.Topic, p.Partition}] = p.Offset
				}
			}
		}
	}
	err = nil
	for _, p := range partitions {
		if _, ok := found[p]; !ok {
			c.doubt(p.topic)
			err = fmt.Errorf("list the offsets of %s: %w", p, cmp.Or(failure, errNotMentioned))
		}
	}
	return found, err
}
