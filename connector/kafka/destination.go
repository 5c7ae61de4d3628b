package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirstream/weir/stream"
)

const (
	defaultMarkers = "weir-markers"
	// maxTopics is how many topics one subtask writes to, or keeps a format for.
	maxTopics = 10_000
	// denialPatience is how long a broker that has just started may take to hear of a topic.
	denialPatience = 30 * time.Second
)

// destination is the topics that one subtask of a sink writes to.
type destination struct {
	Output
	s     *stream.Subtask
	login *stream.Login

	// client and own, which is Output.Topic, are nil until the subtask opens.
	client *client
	own    *target
	// admit, if set, is the sink's own check of each topic.
	admit func(context.Context, *target) error
	// deniedSince is when a broker first said that Output.Topic does not exist.
	deniedSince time.Time
	// absent holds topics that records have chosen, and that did not exist.
	absent map[string]bool

	mu      sync.Mutex
	targets map[string]*target
}

// target is a topic, and what it will accept.
type target struct {
	name string
	info topicInfo
	// settings is nil if they are not ours to see.
	settings map[string]string
	// maxBytes is the topic's limit on a batch of records, or maxBatchBytes if that is lower or the limit is not known.
	maxBytes  int
	compacted bool

	// An exactly-once sink's transactor keeps these up to date. The subtask's goroutine reads the layout, to make packs that fit.
	layout    atomic.Pointer[layout]
	described time.Time
}

func newDestination(s *stream.Subtask, out Output, encodes bool) *destination {
	out.Markers = cmp.Or(out.Markers, defaultMarkers)
	m := out.Cluster.check()
	m.checkTopic("Output.Topic", out.Topic)
	m.checkTopic("Output.Markers", out.Markers)
	m.unless(out.Topic != out.Markers, "Output.Topic and Output.Markers are the same topic")
	m.unless(encodes, "the format has no Encode")
	m.report(s)
	return &destination{Output: out, s: s, login: stream.NewLogin(s)}
}

// connect reaches the cluster, and makes sure that Output.Topic exists.
func (d *destination) connect(ctx context.Context) (err error) {
	if d.client == nil {
		d.client, err = d.Cluster.connect(d.s, d.login)
		if err != nil {
			return err
		}
	}
	d.own, err = d.inspect(ctx, d.Topic, d.client.describe)
	if errors.Is(err, errNoTopic) {
		return d.missing(err)
	}
	return d.client.explain(err)
}

func (d *destination) close() error {
	if d.client != nil {
		d.client.Close()
	}
	return nil
}

// missing decides whether to wait for a topic that a broker denies. An earlier attempt may have
// seen it, but an upgrade may also have misspelled it, so the wait has an end.
func (d *destination) missing(err error) error {
	if d.deniedSince.IsZero() {
		d.deniedSince = time.Now()
	}
	if d.s.Attempt() > 1 && time.Since(d.deniedSince) < denialPatience {
		return stream.Retryable(errDenied(d.Topic))
	}
	return stream.Fatal(err)
}

// inspected returns a topic if it has been inspected, and how many have.
func (d *destination) inspected(topic string) (_ *target, count int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.targets[topic], len(d.targets)
}

// inspect returns a topic. The first time, it reads the topic's settings. It is safe for concurrent use.
func (d *destination) inspect(ctx context.Context, topic string, describe func(context.Context, string) (topicInfo, error)) (t *target, err error) {
	if known, _ := d.inspected(topic); known != nil {
		return known, nil
	}
	t = &target{name: topic, maxBytes: maxBatchBytes}
	t.info, err = describe(ctx, topic)
	if err != nil {
		return nil, err
	}
	t.settings, err = d.client.settings(ctx, topic)
	if err != nil && !errors.Is(err, kerr.TopicAuthorizationFailed) {
		return nil, err
	}
	t.compacted = strings.Contains(t.settings["cleanup.policy"], "compact")
	if limit, err := strconv.Atoi(t.settings["max.message.bytes"]); err == nil {
		t.maxBytes = min(limit, maxBatchBytes)
	}
	if d.admit != nil {
		if err := d.admit(ctx, t); err != nil {
			return nil, err
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.targets == nil {
		d.targets = map[string]*target{}
	}
	d.targets[topic] = cmp.Or(d.targets[topic], t)
	return d.targets[topic], nil
}

// chosen returns the topic that a record has chosen, or a refusal that says why it cannot have that. It waits through an outage.
func (d *destination) chosen(topic string) (t *target, refusal, err error) {
	t, count := d.inspected(cmp.Or(topic, d.Topic))
	switch {
	case t != nil:
		return t, nil, nil
	case !topicName.MatchString(topic) || topic == "." || topic == "..":
		return nil, fmt.Errorf("it chose %.300q, which is no topic's name", topic), nil
	case topic == d.Markers || strings.HasPrefix(topic, "__"):
		return nil, fmt.Errorf("it chose topic %s, which is not for a job's records", topic), nil
	case count >= maxTopics:
		return nil, fmt.Errorf("it chose topic %s, and the subtask already writes to %d others", topic, count), nil
	}
	describe := d.client.describe
	if d.absent[topic] {
		describe = d.client.describeOnce // Only a topic's first record waits for it to appear.
	}
	err = d.s.Retry(d.s.Context(), "look up topic "+topic, func(ctx context.Context) (err error) {
		t, err = d.inspect(ctx, topic, describe)
		if errors.Is(err, errNoTopic) || errors.Is(err, kerr.TopicAuthorizationFailed) {
			refusal = err
			return nil
		}
		return d.client.explain(err)
	})
	if refusal != nil {
		if d.absent == nil || len(d.absent) >= maxTopics {
			d.absent = map[string]bool{}
		}
		d.absent[topic] = true
	}
	return t, refusal, err
}

// batchLimit is the size of the batches that franz-go may make for a topic. It first matters when a record is sent.
func (d *destination) batchLimit(topic string) int32 {
	if t, _ := d.inspected(topic); t != nil && t.settings != nil {
		return int32(max(t.maxBytes, minBatchBytes))
	}
	return defaultBatchBytes
}
