package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/stream"
)

const (
	// layoutAge is how often a topic is checked for new partitions.
	layoutAge = 10 * time.Second
	// maxTransactionTimeout is the most that brokers allow by default.
	maxTransactionTimeout = 15 * time.Minute
	// A batch that has failed before is tried every retryPause, for up to retrySpell before the job's status gets the latest error.
	retryPause = 250 * time.Millisecond
	retrySpell = 10 * time.Second
)

// staged is what checkpoints hold of a sink's output: a pack, or one record.
// Releases that had no packs stored only records, with the same fields.
type staged struct {
	Key, Value []byte
	Headers    []Header
	Time       int64
	// Pack holds no records if the fields above are one.
	Pack pack
	// For is where the pack was meant to go.
	For topicIDs
}

// topicIDs are those of an output and its markers topic. They are zero if they are not known.
type topicIDs struct{ Output, Markers [16]byte }

// transactor is the part of an exactly-once sink's subtask that writes to Kafka. It writes each
// staged batch and its marker in one transaction, unless the marker shows that it was written.
//
// What it knows of the marker is true for as long as its session is not fenced,
// and a fenced session cannot commit. After any error it starts a new one.
type transactor struct {
	*destination
	// ids are as they were when the subtask opened.
	ids     topicIDs
	timeout time.Duration

	// session is the latest one, or nil. Only while usable is set may it write, and is written its sequence's last marker.
	session *session
	usable  bool
	written stream.Marker
	// failing says that the last call of write failed.
	failing bool
}

func (w *transactor) open(ctx context.Context) error {
	w.admit = w.prepare
	if err := w.connect(ctx); err != nil {
		return err
	}
	w.timeout = w.client.OptValue(kgo.TransactionTimeout).(time.Duration)
	markers, _ := w.client.known(w.Markers)
	w.ids = topicIDs{w.own.info.id, markers.id}
	return nil
}

// prepare gives a topic its layout, and makes sure that the markers are as durable as its records.
func (w *transactor) prepare(ctx context.Context, to *target) error {
	limitFor := w.client.OptValue(kgo.ProducerBatchMaxBytesFn).(func(string) int32)
	to.layout.Store(&layout{int32(len(to.info.leaders)), min(int(limitFor(to.name)), to.maxBytes)})
	return w.client.ensureMarkers(ctx, w.Markers, durabilityOf(to.info, to.settings))
}

// delivery is a staged batch on its way to Kafka.
type delivery struct {
	marker stream.Marker
	batch  []staged
	// targets has the topic for each value that a pack of the batch has as its Topic.
	targets map[string]*target
	// skipped holds the indexes of the records to leave out.
	skipped []int
}

// routed reports whether the records chose their topics. A batch is from one version of a job, so either all did or none.
func (d *delivery) routed() bool { return d.batch[0].Pack.Topic != "" }

// topics names the batch's topics for a message.
func (d *delivery) topics() string {
	if len(d.targets) > 1 {
		return fmt.Sprintf("topic %s and %d more", d.batch[0].Pack.Topic, len(d.targets)-1)
	}
	return "topic " + d.targets[d.batch[0].Pack.Topic].name
}

func (w *transactor) newDelivery(ctx context.Context, marker stream.Marker, batch []staged) (d *delivery, err error) {
	d = &delivery{marker: marker, batch: batch, targets: map[string]*target{}}
	for i := 0; i < len(batch) && err == nil; i++ {
		topic := batch[i].Pack.Topic
		d.targets[topic], err = w.inspect(ctx, cmp.Or(topic, w.Topic), w.client.describeKnown)
	}
	return d, err
}

func (w *transactor) close() error {
	if w.session != nil {
		w.session.abandon()
	}
	return w.destination.close()
}

// write implements [stream.BatchWriter]. It returns a first error at once, for the job's status. From then on it
// tries again by itself, since Weir's own pauses grow so long that output would go on late after an election.
func (w *transactor) write(ctx context.Context, marker stream.Marker, batch []staged) error {
	// A transaction may wait for a silent broker that it has no connection to, such as a replica.
	defer w.client.health.endWait(w.client.health.beginWait())
	for began := time.Now(); ; {
		err := w.try(ctx, marker, batch)
		again := w.failing && err != nil && !final(err) && w.client.login.refusal(err) == nil && time.Since(began) < retrySpell
		if !again || retry.Sleep(ctx, retryPause) != nil {
			w.failing = err != nil
			return w.client.explain(err)
		}
	}
}

// try writes a batch, without the records that Kafka refuses and that the job was told to skip.
func (w *transactor) try(ctx context.Context, marker stream.Marker, batch []staged) error {
	d, err := w.newDelivery(ctx, marker, batch)
	if err != nil {
		return err
	}
	for {
		err := w.within(ctx, d, func(ctx context.Context) error { return w.commit(ctx, d) })
		if refused(err) && oversized(err) == nil {
			var culprit int
			culprit, err = w.blame(ctx, d)
			if err == nil {
				d.skipped = append(d.skipped, culprit)
				continue
			}
		}
		large := oversized(err)
		if large == nil {
			return err
		}
		// The topic's limit may have been lowered, or may not be ours to see.
		to, _ := w.inspected(cmp.Or(large.Topic, w.Topic))
		to.layout.Store(&layout{large.Partitions, large.Size / 2})
	}
}

// oversized returns the pack that an error says is too large, if that pack can be split. Otherwise it returns nil.
func oversized(err error) *pack {
	if refusal, ok := errors.AsType[packError](err); ok && refusal.pack.Count > 1 && isAny(err, tooLarge) {
		return refusal.pack
	}
	return nil
}

func (w *transactor) commit(ctx context.Context, d *delivery) (err error) {
	if !d.marker.After(w.written) {
		return nil
	}
	if err := w.checkMarkersKept(d); err != nil {
		return err
	}
	packs, fit := d.asStaged()
	if !fit || len(d.skipped) > 0 {
		packs, err = w.repack(d, func(i int) bool { return !slices.Contains(d.skipped, i) })
		if err != nil {
			return err
		}
	}
	markers, err := w.client.recall(ctx, w.Markers)
	if err != nil {
		return err
	}
	// The marker goes last, since every reader of its topic waits while it is undecided.
	if err := w.session.transact(ctx, kgo.TryCommit, packs, markerPack(markers, w.session.id, d.marker)); err != nil {
		return err
	}
	w.written = d.marker
	return nil
}

// checkMarkersKept fails if a batch's marker would be in a topic that the sink no longer has, unless the job was told to skip that.
func (w *transactor) checkMarkersKept(d *delivery) error {
	stagedFor := d.batch[0].For
	if !d.routed() && stagedFor.Output != w.ids.Output || !remade(stagedFor.Markers, w.ids.Markers) {
		return nil
	}
	return w.skipOrFail(fmt.Sprintf("markers topic %x", stagedFor.Markers), fmt.Sprintf(
		"the checkpoint's output may be in %s already, but its markers are not in topic %s, which was made anew or is another than before: "+
			"change Output.Markers back, or skip this to write that output even if it is then there twice", d.topics(), w.Markers))
}

func (w *transactor) skipOrFail(position, reason string) error {
	if err := w.s.SkipOrFail(stream.Reject{Position: position, Reason: reason}); err != nil {
		return mistakeError{err}
	}
	return nil
}

// asStaged returns a batch's packs by partition. It reports false unless the batch has only packs, and they all still fit.
func (d *delivery) asStaged() (map[partitionID][]*pack, bool) {
	packs := map[partitionID][]*pack{}
	for i := range d.batch {
		p := &d.batch[i].Pack
		to := d.targets[p.Topic]
		if p.Count == 0 || !to.layout.Load().fits(p) {
			return nil, false
		}
		id := partitionID{to.name, p.Partition}
		packs[id] = append(packs[id], p)
	}
	return packs, true
}

// repack makes new packs of the records whose indexes are wanted.
// It unpacks one pack at a time, since all together may be far larger than the batch.
func (w *transactor) repack(d *delivery, wanted func(int) bool) (map[partitionID][]*pack, error) {
	packs := map[partitionID][]*pack{}
	ks := newPackers(w.client, func(lent *pack) error {
		kept, id := *lent, partitionID{lent.Topic, lent.Partition}
		kept.Data = slices.Clone(lent.Data)
		packs[id] = append(packs[id], &kept)
		return nil
	})
	now, first := time.Now(), 0
	for _, s := range d.batch {
		records, err := s.records()
		for i := 0; i < len(records) && err == nil; i++ {
			if records[i].Time == noTime {
				records[i].Time = now.UnixMilli()
			}
			if wanted(first + i) {
				err = ks.add(d.targets[s.Pack.Topic], &records[i], now)
			}
		}
		if err != nil {
			return nil, err
		}
		first += len(records)
	}
	return packs, ks.flush()
}

func (s *staged) records() ([]record, error) {
	if s.Pack.Count == 0 {
		return []record{{s.Key, s.Value, s.Headers, s.Time}}, nil
	}
	return s.Pack.unpack()
}

// within runs one transaction in a session for the marker's sequence, and gives the session up if that fails.
func (w *transactor) within(ctx context.Context, d *delivery, transact func(context.Context) error) error {
	id := transactionalID(w.Output, d.marker, d.routed())
	err := w.ready(ctx, d, id)
	if err == nil {
		bounded, cancel := context.WithTimeout(ctx, w.timeout)
		defer cancel()
		err = transact(bounded)
		if err != nil && bounded.Err() == context.DeadlineExceeded {
			// On a slow link or under a quota, no try with the same timeout would do better.
			err = fmt.Errorf("the transaction took longer than its timeout of %v: %w", w.timeout, err)
			w.timeout = max(w.timeout, min(2*w.timeout, maxTransactionTimeout))
		}
	}
	if err != nil {
		w.usable = false
		for _, to := range d.targets {
			w.client.doubt(to.name)
		}
		w.client.doubt(w.Markers)
		return fmt.Errorf("write to %s as transactional id %s: %w", d.topics(), id, err)
	}
	return nil
}

// ready makes sure of a usable session for a transactional id. After a rescale, a subtask finishes what others staged.
func (w *transactor) ready(ctx context.Context, d *delivery, id string) error {
	fresh := !w.usable || w.session.id != id
	for _, to := range d.targets {
		if !fresh && time.Since(to.described) < layoutAge {
			continue
		}
		info, err := w.client.describeKnown(ctx, to.name)
		if err != nil {
			return err
		}
		to.layout.Store(&layout{int32(len(info.leaders)), to.layout.Load().batchBytes})
		to.described = time.Now()
	}
	if !fresh {
		return nil
	}
	s, err := fence(ctx, w.client, id, w.timeout)
	if least := w.client.OptValue(kgo.TransactionTimeout).(time.Duration); errors.Is(err, kerr.InvalidTransactionTimeout) && w.timeout > least {
		w.timeout = max(least, w.timeout*3/4) // These brokers allow less than others.
		return w.ready(ctx, d, id)
	}
	if err != nil {
		return err
	}
	// Only after the fence can the marker be trusted.
	w.session = s
	w.written, err = w.client.lastMarker(ctx, w.Markers, id)
	w.usable = err == nil
	return err
}

// blame finds the first record that Kafka refuses on its own, and returns its index if the job was told to skip it.
// A broker refuses whole packs, so it tries half of the suspects at a time, in transactions that it aborts.
func (w *transactor) blame(ctx context.Context, d *delivery) (int, error) {
	first, end := 0, 0
	for _, s := range d.batch {
		end += max(int(s.Pack.Count), 1)
	}
	for first < end {
		middle := (first + end + 1) / 2
		suspect := func(i int) bool { return first <= i && i < middle && !slices.Contains(d.skipped, i) }
		err := w.within(ctx, d, func(ctx context.Context) error {
			packs, err := w.repack(d, suspect)
			if err != nil {
				return err
			}
			return w.session.transact(ctx, kgo.TryAbort, packs)
		})
		refusal, isPack := errors.AsType[packError](err)
		switch {
		case err == nil:
			first = middle
		case !isPack || !refused(err) || oversized(err) != nil:
			return 0, err
		case middle > first+1:
			end = middle
		default:
			return first, w.giveUp(d.marker.Position(first), refusal)
		}
	}
	return 0, mistakef("%s or topic %s refused a batch, although %[1]s takes each of its records alone", d.topics(), w.Markers)
}

// giveUp fails for the one record of a pack that was refused, unless the job was told to skip it.
func (w *transactor) giveUp(position string, refusal packError) error {
	records, err := refusal.pack.unpack()
	if err != nil {
		return err
	}
	return w.skipOrFail(position, fmt.Sprintf("topic %s refused %s, whose value starts %.100q: %v", refusal.pack.Topic, records[0].describe(), records[0].Value, refusal))
}
