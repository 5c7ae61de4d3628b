package kafka

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/weirstream/weir/stream"
)

const defaultDiscover = 10 * time.Second

const madeAnew = "the topic was deleted and made anew"

// positions are some partitions, and how far each has been read.
type positions map[partitionID]Position

func (ps positions) partitions() []partitionID { return slices.Collect(maps.Keys(ps)) }

func positionsIn(topic string, splits []stream.Split[Position]) positions {
	found := positions{}
	for _, split := range splits {
		if split.Name == topic {
			found[idOf(split)] = split.Position
		}
	}
	return found
}

func (ps positions) bounded() bool {
	return slices.ContainsFunc(ps.partitions(), func(p partitionID) bool { return ps[p].End != noOffset })
}

// List implements [stream.Reader].
func (r *reader[T]) List(ctx context.Context, listing *stream.Listing[Position]) error {
	for _, split := range listing.Known {
		if !slices.Contains(r.in.Topics, split.Name) && !r.byPattern(split.Name) {
			listing.Forget(split.Name, split.Index)
		}
	}
	matched, err := r.matching(ctx, listing)
	if err != nil {
		return r.client.explain(err)
	}
	for _, topic := range slices.Concat(r.in.Topics, matched) {
		if err := r.listTopic(ctx, topic, listing); err != nil {
			return r.client.explain(err)
		}
	}
	r.listed = true
	if r.in.End.kind == unset {
		listing.Again(cmp.Or(r.in.Discover, defaultDiscover))
	}
	return nil
}

func (r *reader[T]) listTopic(ctx context.Context, topic string, listing *stream.Listing[Position]) error {
	known, restored := positionsIn(topic, listing.Known), positionsIn(topic, listing.Restored)
	ask := r.client.describe
	if r.listed || len(restored) > 0 || r.byPattern(topic) {
		ask = r.client.describeKnown
	}
	info, err := ask(ctx, topic)
	if err != nil {
		return err
	}
	fresh := slices.DeleteFunc(info.partitions(), func(p partitionID) bool {
		_, isKnown := known[p]
		return isKnown || !listing.Owns(topic, int(p.index))
	})
	if r.in.End.kind != unset && restored.bounded() {
		fresh = nil // They were added after the end.
	}
	all, err := r.startingPositions(ctx, fresh, info, listing.First)
	if err != nil {
		return err
	}
	if !r.listed {
		// One name for the whole topic lets one skip do for all its partitions, and for no later loss.
		checked, err := r.stillThere(ctx, known, info, fmt.Sprintf("topic %s as saved %016x", topic, xxh3.HashString(fmt.Sprint(restored))))
		if err != nil {
			return err
		}
		maps.Copy(all, checked)
	}
	if err := r.setEnds(ctx, all); err != nil {
		return err
	}
	for p, was := range known {
		if r.listed && remade(was.TopicID, info.id) {
			return errRemade(topic)
		} else if at, kept := all[p]; !r.listed && (!kept || at != was) {
			listing.Forget(topic, int(p.index))
		}
	}
	for p, at := range all {
		// Even with an end, partitions are read side by side, as they were written.
		listing.Add(stream.Split[Position]{Name: topic, Index: int(p.index), Position: at, Endless: true})
	}
	return nil
}

func errRemade(topic string) error { return mistakef("topic %s was deleted and made anew", topic) }

func (r *reader[T]) startingPositions(ctx context.Context, fresh []partitionID, info topicInfo, first bool) (positions, error) {
	start := Earliest()
	if first {
		start = r.in.Start
	}
	// What an open transaction has written is not there yet for a reader, so Latest must not pass it.
	found, err := r.resolve(ctx, fresh, start, lastStable)
	started := positions{}
	for p, offset := range found {
		started[p] = Position{Offset: offset, End: noOffset, TopicID: info.id, Epoch: -1}
	}
	if err != nil || start.kind != committed || len(fresh) == 0 {
		return started, err
	}
	// A group's offsets may be older than the log.
	return r.stillThere(ctx, started, info, fmt.Sprintf("topic %s as committed", fresh[0].topic))
}

// resolve turns a bound into offsets. The newest record is before end.
func (r *reader[T]) resolve(ctx context.Context, partitions []partitionID, bound Bound, end place) (offsets, error) {
	fallback := logStart
	if bound.kind == latest || bound.kind == atTime {
		fallback = end
	}
	// The fallback comes first, so that a record which arrives between the two questions is after it.
	resolved, err := r.client.offsets(ctx, partitions, fallback)
	if err != nil || len(partitions) == 0 {
		return resolved, err
	}
	var found offsets
	switch bound.kind {
	case atTime:
		millis := bound.time.Add(time.Millisecond - 1).UnixMilli()
		found, err = r.client.offsets(ctx, partitions, place{millis, end.isolation})
	case committed:
		found, err = r.client.groupOffsets(ctx, bound.group, partitions)
	}
	for p, offset := range found {
		if offset != noOffset {
			resolved[p] = offset
		}
	}
	return resolved, err
}

// setEnds gives an end to the positions that lack one, or takes it away if the input has none.
func (r *reader[T]) setEnds(ctx context.Context, all positions) error {
	var lacking []partitionID
	for p, at := range all {
		if r.in.End.kind == unset {
			at.End = noOffset
			all[p] = at
		} else if at.End == noOffset {
			lacking = append(lacking, p)
		}
	}
	ends, err := r.resolve(ctx, lacking, r.in.End, highWatermark)
	for p, end := range ends {
		at := all[p]
		at.End = end
		all[p] = at
	}
	return err
}

// stillThere checks that the log holds what comes after each position. A loss fails the job, even
// one with a stream for rejects, unless it was told to skip this name: then the nearest offset will do.
func (r *reader[T]) stillThere(ctx context.Context, saved positions, info topicInfo, name string) (positions, error) {
	existing := slices.DeleteFunc(saved.partitions(), func(p partitionID) bool { return int(p.index) >= len(info.leaders) })
	starts, err := r.client.offsets(ctx, existing, logStart)
	if err != nil {
		return nil, err
	}
	ends, err := r.client.offsets(ctx, existing, highWatermark)
	if err != nil {
		return nil, err
	}
	good := positions{}
	for p, at := range saved {
		start, exists := starts[p]
		next, loss := Position{Offset: start, End: noOffset, TopicID: info.id, Epoch: -1}, ""
		switch {
		case at.ended() && r.in.End.kind != unset:
			next, exists = at, true
		case !exists || remade(at.TopicID, info.id):
			loss = madeAnew
		case at.Offset < start:
			next.End, loss = at.End, fmt.Sprintf("the records before offset %d were deleted before they were read", start)
		default:
			next, loss, err = r.client.checkLogEnd(ctx, p, at, next, ends[p])
			if err != nil {
				return nil, err
			}
		}
		if loss != "" {
			reason := fmt.Sprintf("cannot go on from %s: %s", p.at(at.Offset), loss)
			if err := r.s.SkipOrFail(stream.Reject{Position: name, Reason: reason}); err != nil {
				return nil, mistakeError{err}
			}
		}
		if exists {
			good[p] = next
		}
	}
	return good, nil
}
