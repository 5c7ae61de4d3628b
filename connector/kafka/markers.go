package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirstream/weir/stream"
)

const markerVersion = 1

// storedMarker is the value of a record in the markers topic. Its key is the transactional id.
type storedMarker struct {
	Version    int    `json:"version"`
	Checkpoint uint64 `json:"checkpoint"`
	Chunk      int    `json:"chunk"`
}

// transactionalID names a sequence of batches. It leaves out the attempt, so that a successor
// fences a zombie. It has the run, so that no new run takes an old one's markers for its own.
// It has the topic, since a job that starts from another's checkpoint may write that one's batches elsewhere.
func transactionalID(to Output, m stream.Marker) string {
	return fmt.Sprintf("%s.%s.%s.%s.%d", to.Markers, to.Topic, m.Run, m.Sink, m.Subtask)
}

func markerRecord(markers, id string, m stream.Marker) *kgo.Record {
	value, _ := json.Marshal(storedMarker{markerVersion, m.Checkpoint, m.Chunk}) // Numbers always marshal.
	return &kgo.Record{Topic: markers, Key: []byte(id), Value: value}
}

func parseMarker(r *kgo.Record) (stream.Marker, error) {
	var stored storedMarker
	if err := json.Unmarshal(r.Value, &stored); err != nil || stored.Version != markerVersion {
		return stream.Marker{}, mistakef("%s is not a marker that this release reads", partitionID{r.Topic, r.Partition}.at(r.Offset))
	}
	return stream.Marker{Checkpoint: stored.Checkpoint, Chunk: stored.Chunk}, nil
}

// ensureMarkers makes the markers topic if it is missing, and refuses one that would ever drop a key's last record.
func (c *client) ensureMarkers(ctx context.Context, topic string, replicas int) error {
	_, err := c.describe(ctx, topic)
	if errors.Is(err, errNoTopic) {
		err = c.createMarkers(ctx, topic, replicas)
	}
	if err != nil {
		return err
	}
	settings, err := c.settings(ctx, topic)
	if policy := settings["cleanup.policy"]; err == nil && policy != "compact" {
		return mistakef("topic %s has cleanup.policy=%s, so its markers would expire: set it to compact", topic, policy)
	}
	return err
}

func (c *client) createMarkers(ctx context.Context, topic string, replicas int) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{{
		Topic: topic, NumPartitions: 1, ReplicationFactor: int16(replicas),
		Configs: []kmsg.CreateTopicsRequestTopicConfig{
			{Name: "cleanup.policy", Value: new("compact")},
			// The newest segment is never compacted, and a new run reads all of it.
			{Name: "segment.bytes", Value: new(fmt.Sprint(64 << 20))},
		},
	}}
	response, err := request.RequestWith(ctx, c)
	if err == nil && len(response.Topics) > 0 {
		err = kerr.ErrorForCode(response.Topics[0].ErrorCode)
	}
	if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return fmt.Errorf("create topic %s (or create it yourself, with cleanup.policy=compact): %w", topic, err)
	}
	return nil
}

// lastMarker returns the last committed marker of a transactional id, or zero.
// It looks in every partition, so that it does not matter how markers were spread over them.
func lastMarker(ctx context.Context, options []kgo.Opt, topic, id string) (last stream.Marker, err error) {
	c, err := newClient(options)
	if err != nil {
		return last, err
	}
	defer c.Close()
	info, err := c.describe(ctx, topic)
	if errors.Is(err, errNoTopic) {
		return last, errDenied(topic)
	} else if err != nil {
		return last, err
	}
	starts, err := c.offsets(ctx, info.partitions, logStart)
	if err != nil {
		return last, err
	}
	// Another job's open transaction holds the last stable offset back, and a marker may lie beyond that.
	ends, err := c.offsets(ctx, info.partitions, highWatermark)
	if err != nil {
		return last, err
	}
	for _, p := range info.partitions {
		// The marker is usually near the end, so look there first.
		var found stream.Marker
		for span, end := int64(1024), ends[p]; end > starts[p] && found.Checkpoint == 0; span *= 16 {
			from := max(end-span, starts[p])
			if found, err = c.scanMarkers(ctx, p, from, end, id); err != nil {
				return last, fmt.Errorf("read the markers in %s: %w", p, err)
			}
			end = from
		}
		if found.After(last) {
			last = found
		}
	}
	return last, nil
}

// scanMarkers returns the last marker of an id from one offset up to another at least, or zero.
func (c *client) scanMarkers(ctx context.Context, p partitionID, from, to int64, id string) (last stream.Marker, err error) {
	c.AddConsumePartitions(map[string]map[int32]kgo.Offset{p.topic: {p.index: kgo.NewOffset().At(from)}})
	defer c.RemoveConsumePartitions(byTopic([]partitionID{p}))
	for from < to {
		bounded, cancel := context.WithTimeout(ctx, requestTimeout)
		fetches := c.PollFetches(bounded)
		cancel()
		if err := fetches.Err(); errors.Is(err, context.DeadlineExceeded) {
			return last, fmt.Errorf("nothing comes after offset %d: a transaction is open there, or the broker is away", from)
		} else if err != nil {
			return last, err
		}
		for r := range fetches.RecordsAll() {
			if from = r.Offset + 1; !r.Attrs.IsControl() && string(r.Key) == id {
				if last, err = parseMarker(r); err != nil {
					return last, err
				}
			}
		}
	}
	return last, nil
}
