package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	minInSyncSetting = "min.insync.replicas"
	uncleanSetting   = "unclean.leader.election.enable"
)

// durability is how well a topic keeps what it has acknowledged. A marker that is
// lost while its batch survives has that batch written again, so markers need as much as the output.
type durability struct {
	replicas, minInSync int
	// unclean says that a replica that lacks records may become the leader.
	unclean bool
}

// durabilityOf takes a topic whose settings cannot be seen to have the usual careful ones: 2 in sync of 3.
func durabilityOf(info topicInfo, settings map[string]string) durability {
	minInSync, err := strconv.Atoi(settings[minInSyncSetting])
	if err != nil {
		minInSync = (info.replicas + 1) / 2
	}
	return durability{info.replicas, min(minInSync, info.replicas), settings[uncleanSetting] == "true"}
}

// ensureMarkers makes the markers topic if it is missing. It refuses one that would ever drop a key's
// last record, or that is less durable than the output and cannot be made as durable.
func (c *client) ensureMarkers(ctx context.Context, topic string, output durability) error {
	info, err := c.describeOnce(ctx, topic)
	if errors.Is(err, errNoTopic) {
		if err := c.createMarkers(ctx, topic, output); err != nil {
			return err
		}
		info, err = c.describe(ctx, topic)
	}
	if errors.Is(err, errNoTopic) {
		return errDenied(topic)
	} else if err != nil {
		return err
	}
	settings, err := c.settings(ctx, topic)
	if err != nil {
		return err
	}
	if policy := settings["cleanup.policy"]; policy != "compact" {
		return mistakef("topic %s has cleanup.policy=%s, so its markers would expire: set it to compact", topic, policy)
	}
	markers := durabilityOf(info, settings)
	if markers.replicas < output.replicas {
		return mistakef("topic %s has a replication factor of %d and the output has %d, so a lost marker could repeat a batch: "+
			"give it more replicas with kafka-reassign-partitions, or give a new job another Output.Markers", topic, markers.replicas, output.replicas)
	}
	changes := map[string]string{}
	if markers.minInSync < output.minInSync {
		changes[minInSyncSetting] = strconv.Itoa(output.minInSync)
	}
	if markers.unclean && !output.unclean {
		changes[uncleanSetting] = "false"
	}
	return c.strengthenMarkers(ctx, topic, changes)
}

// createMarkers makes the markers topic. Hosted clusters refuse some settings, so it asks for less each time that one is refused.
func (c *client) createMarkers(ctx context.Context, topic string, output durability) (err error) {
	// Jobs share the topic, so it should also do for the output of those that come later.
	replicas := max(output.replicas, min(len(c.DiscoveredBrokers()), 3))
	settings := []kmsg.CreateTopicsRequestTopicConfig{
		{Name: "cleanup.policy", Value: new("compact")},
		{Name: minInSyncSetting, Value: new(strconv.Itoa(output.minInSync))},
		// The newest segment is never compacted, and a new run reads all of it.
		{Name: "segment.bytes", Value: new(strconv.Itoa(64 << 20))},
	}
	for _, wanted := range []kmsg.CreateTopicsRequestTopic{
		{ReplicationFactor: int16(replicas), Configs: settings},
		{ReplicationFactor: int16(output.replicas), Configs: settings[:2]},
		{ReplicationFactor: int16(output.replicas), Configs: settings[:1]},
		{ReplicationFactor: -1, Configs: settings[:1]},
	} {
		wanted.Topic, wanted.NumPartitions = topic, 1
		err = c.create(ctx, wanted)
		if errors.Is(err, kerr.InvalidReplicationFactor) && len(c.DiscoveredBrokers()) < int(wanted.ReplicationFactor) {
			return fmt.Errorf("create topic %s: too few brokers are up for %d replicas", topic, wanted.ReplicationFactor)
		}
		if !isAny(err, []error{kerr.PolicyViolation, kerr.InvalidConfig, kerr.InvalidRequest, kerr.InvalidReplicationFactor}) {
			break
		}
	}
	if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return fmt.Errorf("create topic %s (or create it yourself, with cleanup.policy=compact): %w", topic, err)
	}
	return nil
}

func (c *client) create(ctx context.Context, topic kmsg.CreateTopicsRequestTopic) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, topic)
	response, err := request.RequestWith(ctx, c)
	if err != nil {
		return err
	}
	if len(response.Topics) == 0 {
		return errNotMentioned
	}
	return answerError(response.Topics[0].ErrorCode, response.Topics[0].ErrorMessage)
}

// strengthenMarkers changes settings of the markers topic, if there are any to change.
func (c *client) strengthenMarkers(ctx context.Context, topic string, changes map[string]string) error {
	if len(changes) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}
	var wanted []string
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Op: kmsg.IncrementalAlterConfigOpSet, Value: new(changes[name])})
		wanted = append(wanted, name+"="+changes[name])
	}
	request := kmsg.NewPtrIncrementalAlterConfigsRequest()
	request.Resources = append(request.Resources, resource)
	response, err := request.RequestWith(ctx, c)
	switch {
	case err != nil:
	case len(response.Resources) == 0:
		err = errNotMentioned
	default:
		err = answerError(response.Resources[0].ErrorCode, response.Resources[0].ErrorMessage)
	}
	if err != nil {
		return fmt.Errorf("topic %s is less durable than the output, so a lost marker could repeat a batch: set %s on it, since the job could not: %w",
			topic, strings.Join(wanted, " and "), err)
	}
	return nil
}
