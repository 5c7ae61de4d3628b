package kafka

import (
	"cmp"
	"context"
	"errors"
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

// topicInfo is what the cluster says of a topic.
type topicInfo struct {
	// id is zero on brokers that have no topic ids.
	id         [16]byte
	partitions []partitionID
	replicas   int
}

var errNoTopic = errors.New("does not exist")

// errDenied takes the place of errNoTopic for a topic that was there before, and is retried.
func errDenied(topic string) error {
	return fmt.Errorf("topic %s does not exist, or the broker has just started and not yet heard of it", topic)
}

func (c *client) describe(ctx context.Context, topic string) (topicInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	response, err := request.RequestWith(ctx, c)
	if err != nil {
		return topicInfo{}, fmt.Errorf("look up topic %s: %w", topic, err)
	}
	if len(response.Topics) == 0 {
		return topicInfo{}, fmt.Errorf("look up topic %s: the broker did not mention it", topic)
	}
	found := response.Topics[0]
	if found.ErrorCode == kerr.UnknownTopicOrPartition.Code {
		return topicInfo{}, mistakef("topic %s %w: create it, or correct its name", topic, errNoTopic)
	}
	if err := kerr.ErrorForCode(found.ErrorCode); err != nil {
		return topicInfo{}, fmt.Errorf("look up topic %s: %w", topic, err)
	}
	info := topicInfo{id: found.TopicID}
	for _, p := range found.Partitions {
		info.partitions = append(info.partitions, partitionID{topic, p.Partition})
		info.replicas = max(info.replicas, len(p.Replicas))
	}
	return info, nil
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
	// highWatermark is after all records, and lastStable before the first of any open transaction.
	highWatermark = place{time: -1}
	lastStable    = place{time: -1, isolation: 1}
)

// noOffset stands for an offset that does not exist.
const noOffset = -1

type offsets map[partitionID]int64

// offsets returns the offset of a place in each partition. With an error, it returns those that were answered.
func (c *client) offsets(ctx context.Context, partitions []partitionID, at place) (offsets, error) {
	found := offsets{}
	if len(partitions) == 0 {
		return found, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel = at.isolation
	for topic, indexes := range byTopic(partitions) {
		asked := kmsg.ListOffsetsRequestTopic{Topic: topic}
		for _, index := range indexes {
			p := kmsg.NewListOffsetsRequestTopicPartition()
			p.Partition, p.Timestamp = index, at.time
			asked.Partitions = append(asked.Partitions, p)
		}
		request.Topics = append(request.Topics, asked)
	}
	response, err := request.RequestWith(ctx, c)
	if response != nil {
		for _, topic := range response.Topics {
			for _, p := range topic.Partitions {
				if err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode)); p.ErrorCode == 0 {
					found[partitionID{topic.Topic, p.Partition}] = p.Offset
				}
			}
		}
	}
	for _, p := range partitions {
		if _, ok := found[p]; !ok {
			return found, fmt.Errorf("list the offsets of %s: %w", p, cmp.Or(err, errors.New("the broker did not mention it")))
		}
	}
	return found, nil
}
