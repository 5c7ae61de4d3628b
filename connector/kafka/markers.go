package kafka

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/zeebo/xxh3"

	"github.com/weirstream/weir/stream"
)

const (
	markerVersion = 1
	// probeKey is that of every probe, so compaction keeps one. No transactional id is without a dot.
	probeKey = "probe"
)

// storedMarker is the value of a record in the markers topic. Its key is the transactional id.
type storedMarker struct {
	Version    int    `json:"version"`
	Checkpoint uint64 `json:"checkpoint"`
	Chunk      int    `json:"chunk"`
}

// transactionalID names a sequence of batches. It leaves out the attempt, so that a successor
// fences a zombie. It has the run, so that no new run takes an old one's markers for its own.
// It has the topic, since a job that starts from another's checkpoint may write that one's batches elsewhere.
// Batches whose packs name their topics never go elsewhere, so their id stays the same when Output.Topic changes.
func transactionalID(to Output, m stream.Marker, routed bool) string {
	if routed {
		to.Topic = "*"
	}
	return fmt.Sprintf("%s.%s.%s.%s.%d", to.Markers, to.Topic, m.Run, m.Sink, m.Subtask)
}

// markerPack returns a marker as a pack for one of the markers topic's partitions.
func markerPack(markers topicInfo, id string, m stream.Marker) map[partitionID][]*pack {
	value, _ := json.Marshal(storedMarker{markerVersion, m.Checkpoint, m.Chunk}) // Numbers always marshal.
	partitions := markers.partitions()
	return map[partitionID][]*pack{partitions[xxh3.HashString(id)%uint64(len(partitions))]: {packOf(id, value)}}
}

func packOf(key string, value []byte) *pack {
	p := &pack{}
	p.add(&record{Key: []byte(key), Value: value, Time: noTime})
	return p
}

func parseMarker(r *kgo.Record) (stream.Marker, error) {
	var stored storedMarker
	if err := json.Unmarshal(r.Value, &stored); err != nil || stored.Version != markerVersion {
		return stream.Marker{}, mistakef("%s is not a marker that this release reads", partitionID{r.Topic, r.Partition}.at(r.Offset))
	}
	return stream.Marker{Checkpoint: stored.Checkpoint, Chunk: stored.Chunk}, nil
}

// lastMarker returns the last committed marker of a transactional id, or zero.
// It looks in every partition, so that it does not matter how markers were spread over them.
func (c *client) lastMarker(ctx context.Context, topic, id string) (last stream.Marker, err error) {
	info, err := c.describeKnown(ctx, topic)
	if err != nil {
		return last, err
	}
	for _, p := range info.partitions() {
		start, end, err := c.probe(ctx, p)
		if err != nil {
			return last, fmt.Errorf("find the end of the markers: %w", err)
		}
		// The marker is usually near the end, so look there first.
		var found stream.Marker
		for span := int64(1024); end > start && found.Checkpoint == 0; span *= 16 {
			from := max(end-span, start)
			found, err = c.scanMarkers(ctx, p, from, end, id)
			if err != nil {
				return last, fmt.Errorf("read the markers: %w", err)
			}
			end = from
		}
		if found.After(last) {
			last = found
		}
	}
	return last, nil
}

// probe writes a record that means nothing, and returns the partition's first offset and the one after that record.
//
// Asking where the partition ends would not do. A deposed leader may give an old answer, but it cannot have
// a record replicated. And the last offset may hold no record, while a reader always gets to the probe or a later one.
func (c *client) probe(ctx context.Context, p partitionID) (start, end int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, l, err := c.locate(ctx, p)
	if err != nil {
		return 0, 0, err
	}
	answers, err := c.produce(ctx, l.broker, nil, map[partitionID]numberedPack{p: {packOf(probeKey, []byte("{}")), noProducer}}, new([]byte))
	return max(answers[p].LogStartOffset, 0), answers[p].BaseOffset + 1, err
}

// scanMarkers returns the last marker of an id from one offset up to another at least, or zero.
func (c *client) scanMarkers(ctx context.Context, p partitionID, from, to int64, id string) (last stream.Marker, err error) {
	for moved := time.Now(); from < to; {
		got, err := c.fetchAt(ctx, p, from, 1<<20, lastStable)
		if err != nil {
			return last, err
		}
		if got.next > from {
			from, moved = got.next, time.Now()
		} else if time.Since(moved) > requestTimeout {
			return last, fmt.Errorf("another job's transaction is open at %s", p.at(from))
		}
		for _, r := range got.records {
			if r.Attrs.IsControl() || string(r.Key) != id {
				continue
			}
			last, err = parseMarker(r)
			if err != nil {
				return last, err
			}
		}
	}
	return last, nil
}
