package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirstream/weir/internal/retry"
)

const (
	// secondOpinions is how many brokers are asked to confirm news of a topic, and opinionTimeout how long they have.
	secondOpinions = 5
	opinionTimeout = 2 * time.Second
	// newTopicPatience is how long a topic that was just made may be unknown to every broker.
	newTopicPatience = 2 * time.Second
)

// topicInfo is what the cluster says of a topic.
type topicInfo struct {
	// id is zero on brokers that have no topic ids.
	id      [16]byte
	leaders map[partitionID]leader
	// replicas is the least that any partition has. One that is being moved has more for a while.
	replicas int
}

// leader is the broker that leads a partition, or -1. The epoch grows with each election.
type leader struct{ broker, epoch int32 }

func (t topicInfo) partitions() []partitionID {
	return slices.SortedFunc(maps.Keys(t.leaders), func(a, b partitionID) int { return int(a.index - b.index) })
}

func (t topicInfo) equal(other topicInfo) bool {
	return t.id == other.id && t.replicas == other.replicas && maps.Equal(t.leaders, other.leaders)
}

// knownTopic is a topic as several brokers described it. It is doubted once a request that relied on it has failed.
type knownTopic struct {
	topicInfo
	doubted bool
}

var errNoTopic = errors.New("does not exist")

// errDenied takes the place of errNoTopic for a topic that was there before, and is retried.
func errDenied(topic string) error {
	return fmt.Errorf("topic %s does not exist, or the brokers have just started and not yet heard of it", topic)
}

// describe asks the cluster about a topic.
//
// Each broker answers from its own copy of the metadata, which may lack a new topic, a new partition or
// a new leader. So one broker is believed only if it repeats what is known. Otherwise several are asked.
func (c *client) describe(ctx context.Context, topic string) (topicInfo, error) {
	for began := time.Now(); ; {
		info, err := c.describeOnce(ctx, topic)
		if !errors.Is(err, errNoTopic) || time.Since(began) > newTopicPatience {
			return info, err
		}
		if err := retry.Sleep(ctx, newTopicPatience/10); err != nil {
			return info, err
		}
	}
}

// describeKnown is describe for a topic that was there before.
func (c *client) describeKnown(ctx context.Context, topic string) (topicInfo, error) {
	info, err := c.describeOnce(ctx, topic)
	if errors.Is(err, errNoTopic) {
		return info, errDenied(topic)
	}
	return info, err
}

// recall is describeKnown, but asks nobody unless what is known is in doubt.
func (c *client) recall(ctx context.Context, topic string) (topicInfo, error) {
	if known, ok := c.known(topic); ok && !known.doubted {
		return known.topicInfo, nil
	}
	return c.describeKnown(ctx, topic)
}

func (c *client) known(topic string) (knownTopic, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	known, ok := c.topics[topic]
	return known, ok
}

// doubt has the next question about a topic put to several brokers.
func (c *client) doubt(topic string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known, ok := c.topics[topic]; ok {
		c.topics[topic] = knownTopic{known.topicInfo, true}
	}
}

func (c *client) describeOnce(ctx context.Context, topic string) (topicInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	first := lookUp(ctx, c, topic)
	c.health.learn(first.brokers)
	known, wasKnown := c.known(topic)
	switch {
	case first.err == nil && wasKnown && !known.doubted && known.equal(first.topicInfo):
		return first.topicInfo, nil
	case first.err != nil && !errors.Is(first.err, errNoTopic):
		return topicInfo{}, first.err
	}
	others := askAround(ctx, c, first.brokers, func(ctx context.Context, broker kmsg.Requestor) opinion { return lookUp(ctx, broker, topic) })
	info, err := newestOf(topic, append(others, first))
	if err != nil {
		return info, err
	}
	if wasKnown {
		c.ForceMetadataRefresh() // A deposed leader may keep franz-go waiting with no error.
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.topics[topic] = knownTopic{topicInfo: info}
	return info, nil
}

// opinion is one broker's answer about a topic.
type opinion struct {
	topicInfo
	brokers []kmsg.MetadataResponseBroker
	err     error
}

func lookUp(ctx context.Context, broker kmsg.Requestor, topic string) opinion {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	response, err := request.RequestWith(ctx, broker)
	if err == nil && len(response.Topics) == 0 {
		err = errNotMentioned
	}
	if err != nil {
		return opinion{err: fmt.Errorf("look up topic %s: %w", topic, err)}
	}
	found := response.Topics[0]
	o := opinion{topicInfo: topicInfo{id: found.TopicID, leaders: map[partitionID]leader{}}, brokers: response.Brokers}
	switch err := kerr.ErrorForCode(found.ErrorCode); {
	case errors.Is(err, kerr.UnknownTopicOrPartition), err == nil && len(found.Partitions) == 0:
		o.err = mistakef("topic %s %w: create it, or correct its name", topic, errNoTopic)
	case err != nil:
		o.err = fmt.Errorf("look up topic %s: %w", topic, err)
	}
	for i, p := range found.Partitions {
		o.leaders[partitionID{topic, p.Partition}] = leader{p.Leader, p.LeaderEpoch}
		if i == 0 || len(p.Replicas) < o.replicas {
			o.replicas = len(p.Replicas)
		}
	}
	return o
}

// askAround puts a question to several brokers at once.
func askAround[A any](ctx context.Context, c *client, brokers []kmsg.MetadataResponseBroker, ask func(context.Context, kmsg.Requestor) A) []A {
	ctx, cancel := context.WithTimeout(ctx, opinionTimeout)
	defer cancel()
	opinions, order := make([]A, min(len(brokers), secondOpinions)), rand.Perm(len(brokers))
	var asking sync.WaitGroup
	for i := range opinions {
		asking.Go(func() { opinions[i] = ask(ctx, c.Broker(int(brokers[order[i]].NodeID))) })
	}
	asking.Wait()
	return opinions
}

// newestOf returns every partition that a broker knows, with its latest leader. If none knows the topic, it returns the last error.
func newestOf(topic string, opinions []opinion) (topicInfo, error) {
	lastErr := opinions[len(opinions)-1].err
	opinions = slices.DeleteFunc(opinions, func(o opinion) bool { return o.err != nil })
	if len(opinions) == 0 {
		return topicInfo{}, lastErr
	}
	newest := opinions[0].topicInfo
	for _, o := range opinions[1:] {
		if remade(newest.id, o.id) {
			return topicInfo{}, fmt.Errorf("topic %s was made anew, and not every broker has heard of that yet", topic)
		}
		for p, l := range o.leaders {
			if was, ok := newest.leaders[p]; !ok || l.epoch > was.epoch {
				newest.leaders[p] = l
			}
		}
	}
	return newest, nil
}

func remade(was, is [16]byte) bool { return was != is && was != [16]byte{} && is != [16]byte{} }
