package kafka

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/weirstream/weir/stream"
)

// wholeName compiles a pattern that must match all of a name. It returns nil for an empty one.
func wholeName(pattern string) (*regexp.Regexp, error) {
	if _, err := regexp.Compile(pattern); err != nil || pattern == "" {
		return nil, err
	}
	return regexp.Compile(`^(?:` + pattern + `)$`)
}

// byPattern reports whether the source reads a topic that it does not name.
func (r *reader[T]) byPattern(topic string) bool {
	return r.pattern != nil && r.pattern.MatchString(topic) && topic != defaultMarkers && !slices.Contains(r.in.Topics, topic)
}

// matching returns the topics to list because of the pattern.
func (r *reader[T]) matching(ctx context.Context, listing *stream.Listing[Position]) ([]string, error) {
	if r.pattern == nil {
		return nil, nil
	}
	existing, err := r.client.allTopics(ctx, !r.listed)
	if err != nil {
		return nil, err
	}
	topics := slices.DeleteFunc(slices.Clone(existing), func(topic string) bool { return !r.byPattern(topic) })
	if len(topics)+len(r.in.Topics) == 0 && listing.First {
		if r.in.End.kind != unset {
			return nil, mistakef("Input.Pattern %q matches no topic's whole name", r.in.Pattern)
		}
		r.s.Logger().Warn("no topic matches the pattern yet", zap.String("pattern", r.in.Pattern))
	}
	if r.in.End.kind != unset && slices.ContainsFunc(listing.Restored, func(s stream.Split[Position]) bool { return s.Position.End != noOffset }) {
		// The others were made after the end.
		topics = slices.DeleteFunc(topics, func(topic string) bool { return len(positionsIn(topic, listing.Restored)) == 0 })
	}
	for _, split := range listing.Known {
		ended := r.in.End.kind != unset && split.Position.ended()
		if ended || !r.byPattern(split.Name) || slices.Contains(topics, split.Name) {
			continue
		}
		_, err := r.client.describe(ctx, split.Name)
		switch {
		case err == nil:
			topics = append(topics, split.Name)
		case !errors.Is(err, errNoTopic):
			return nil, err
		case len(existing) == 0:
			return nil, errDenied(split.Name)
		default:
			if err := r.skipDeleted(split); err != nil {
				return nil, err
			}
			listing.Forget(split.Name, split.Index)
		}
	}
	return topics, nil
}

// skipDeleted fails for a topic that is gone, unless the job was told to skip it. Nobody can tell whether it had records left.
func (r *reader[T]) skipDeleted(split stream.Split[Position]) error {
	err := r.s.SkipOrFail(stream.Reject{
		Position: fmt.Sprintf("topic %s with id %x", split.Name, split.Position.TopicID),
		Reason:   "the topic was deleted, perhaps with records that were not read",
	})
	if err == nil && r.listed {
		// Only a partition that is not being read can be forgotten, so the next attempt does that.
		err = fmt.Errorf("topic %s was deleted", split.Name)
	}
	if err != nil {
		return mistakeError{err}
	}
	return nil
}

// allTopics returns the sorted names of the topics that the login may see, without Kafka's own.
// One broker may not have heard of a new topic, so if thorough is set it asks several.
func (c *client) allTopics(ctx context.Context, thorough bool) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	first, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, c)
	if err != nil {
		return nil, fmt.Errorf("list the topics: %w", err)
	}
	all := first.Topics
	if thorough {
		all = append(all, slices.Concat(askAround(ctx, c, first.Brokers, func(ctx context.Context, broker kmsg.Requestor) []kmsg.MetadataResponseTopic {
			if other, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, broker); err == nil {
				return other.Topics
			}
			return nil
		})...)...)
	}
	var names []string
	for _, topic := range all {
		if topic.Topic != nil && !topic.IsInternal {
			names = append(names, *topic.Topic)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
