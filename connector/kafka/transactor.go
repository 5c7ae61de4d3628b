package kafka

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/stream"
)

const (
	// layoutAge is how often the topic is checked for new partitions.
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
	ids topicIDs
	// layout is also read by the subtask's goroutine, so that it makes packs that fit.
	layout    atomic.Pointer[layout]
	described time.Time
	timeout   time.Duration

	// session is the latest one, or nil. Only while usable is set may it write, and is written its sequence's last marker.
	session *session
	usable  bool
	written stream.Marker
	// failing says that the last call of write failed.
	failing bool
}

// prepare readies a transactor whose destination has been inspected.
func (w *transactor) prepare(ctx context.Context) error {
	limitFor := w.client.OptValue(kgo.ProducerBatchMaxBytesFn).(func(string) int32)
	w.layout.Store(&layout{int32(len(w.info.leaders)), min(int(limitFor(w.Topic)), w.maxBytes)})
	w.timeout = w.client.OptValue(kgo.TransactionTimeout).(time.Duration)
	err := w.client.ensureMarkers(ctx, w.Markers, durabilityOf(w.info, w.settings))
	markers, _ := w.client.known(w.Markers)
	w.ids = topicIDs{w.info.id, markers.id}
	return w.client.explain(err)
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
	var skipped []int
	for {
		err := w.within(ctx, marker, func(ctx context.Context) error { return w.commit(ctx, marker, batch, skipped) })
		if refused(err) && oversized(err) == nil {
			var culprit int
			culprit, err = w.blame(ctx, marker, batch, skipped)
			if err == nil {
				skipped = append(skipped, culprit)
				continue
			}
		}
		large := oversized(err)
		if large == nil {
			return err
		}
		// The topic's limit may have been lowered, or may not be ours to see.
		w.layout.Store(&layout{large.Partitions, large.Size / 2})
	}
}

// oversized returns the pack that an error says is too large, if that pack can be split. Otherwise it returns nil.
func oversized(err error) *pack {
	if refusal, ok := errors.AsType[packError](err); ok && refusal.pack.Count > 1 && isAny(err, tooLarge) {
		return refusal.pack
	}
	return nil
}

func (w *transactor) commit(ctx context.Context, marker stream.Marker, batch []staged, skipped []int) (err error) {
	if !marker.After(w.written) {
		return nil
	}
	if err := w.checkMarkersKept(batch[0].For); err != nil {
		return err
	}
	packs, fit := w.asStaged(batch)
	if !fit || len(skipped) > 0 {
		packs, err = w.repack(batch, func(i int) bool { return !slices.Contains(skipped, i) })
		if err != nil {
			return err
		}
	}
	markers, err := w.client.recall(ctx, w.Markers)
	if err != nil {
		return err
	}
	// The marker goes last, since every reader of its topic waits while it is undecided.
	if err := w.session.transact(ctx, kgo.TryCommit, packs, markerPack(markers, w.session.id, marker)); err != nil {
		return err
	}
	w.written = marker
	return nil
}

// checkMarkersKept fails if a batch's marker would be in a topic that the sink no longer has, unless the job was told to skip that.
func (w *transactor) checkMarkersKept(stagedFor topicIDs) error {
	if stagedFor.Output != w.ids.Output || !remade(stagedFor.Markers, w.ids.Markers) {
		return nil
	}
	return w.skipOrFail(fmt.Sprintf("markers topic %x", stagedFor.Markers), fmt.Sprintf(
		"the checkpoint's output may be in topic %s already, but its markers are not in topic %s, which was made anew or is another than before: "+
			"change Output.Markers back, or skip this to write that output even if it is then there twice", w.Topic, w.Markers))
}

func (w *transactor) skipOrFail(position, reason string) error {
	if err := w.s.SkipOrFail(stream.Reject{Position: position, Reason: reason}); err != nil {
		return mistakeError{err}
	}
	return nil
}

// asStaged returns a batch's packs by partition. It reports false unless the batch has only packs, and they all still fit.
func (w *transactor) asStaged(batch []staged) (map[partitionID][]*pack, bool) {
	packs, l := map[partitionID][]*pack{}, w.layout.Load()
	for i := range batch {
		p := &batch[i].Pack
		if p.Count == 0 || !l.fits(p) {
			return nil, false
		}
		id := partitionID{w.Topic, p.Partition}
		packs[id] = append(packs[id], p)
	}
	return packs, true
}

// repack makes new packs of the records whose indexes are wanted.
func (w *transactor) repack(batch []staged, wanted func(int) bool) (map[partitionID][]*pack, error) {
	packs := map[partitionID][]*pack{}
	k := newPacker(w.client, w.Topic, *w.layout.Load(), func(lent *pack) error {
		kept, id := *lent, partitionID{w.Topic, lent.Partition}
		kept.Data = slices.Clone(lent.Data)
		packs[id] = append(packs[id], &kept)
		return nil
	})
	now := time.Now()
	for r, err := range recordsIn(batch, wanted) {
		if err != nil {
			return nil, err
		}
		if r.Time == noTime {
			r.Time = now.UnixMilli()
		}
		if err := k.add(&r, now); err != nil {
			return nil, err
		}
	}
	return packs, k.flush()
}

// recordsIn yields those of a batch's records whose indexes are wanted, up to the first error.
// It unpacks one pack at a time, since all together may be far larger than the batch.
func recordsIn(batch []staged, wanted func(int) bool) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		index := 0
		for _, s := range batch {
			records := []record{{s.Key, s.Value, s.Headers, s.Time}}
			if s.Pack.Count > 0 {
				unpacked, err := s.Pack.unpack()
				if err != nil {
					yield(record{}, err)
					return
				}
				records = unpacked
			}
			for _, r := range records {
				if wanted(index) && !yield(r, nil) {
					return
				}
				index++
			}
		}
	}
}

// within runs one transaction in a session for the marker's sequence, and gives the session up if that fails.
func (w *transactor) within(ctx context.Context, marker stream.Marker, transact func(context.Context) error) error {
	id := transactionalID(w.Output, marker)
	err := w.ready(ctx, id)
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
		w.client.doubt(w.Topic)
		w.client.doubt(w.Markers)
		return fmt.Errorf("write to topic %s as transactional id %s: %w", w.Topic, id, err)
	}
	return nil
}

// ready makes sure of a usable session for a transactional id. After a rescale, a subtask finishes what others staged.
func (w *transactor) ready(ctx context.Context, id string) error {
	fresh := !w.usable || w.session.id != id
	if fresh || time.Since(w.described) > layoutAge {
		info, err := w.client.describeKnown(ctx, w.Topic)
		if err != nil {
			return err
		}
		w.layout.Store(&layout{int32(len(info.leaders)), w.layout.Load().batchBytes})
		w.described = time.Now()
	}
	if !fresh {
		return nil
	}
	s, err := fence(ctx, w.client, id, w.timeout)
	if least := w.client.OptValue(kgo.TransactionTimeout).(time.Duration); errors.Is(err, kerr.InvalidTransactionTimeout) && w.timeout > least {
		w.timeout = max(least, w.timeout*3/4) // These brokers allow less than others.
		return w.ready(ctx, id)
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
func (w *transactor) blame(ctx context.Context, marker stream.Marker, batch []staged, skipped []int) (int, error) {
	first, end := 0, 0
	for _, s := range batch {
		end += max(int(s.Pack.Count), 1)
	}
	for first < end {
		middle := (first + end + 1) / 2
		suspect := func(i int) bool { return first <= i && i < middle && !slices.Contains(skipped, i) }
		err := w.within(ctx, marker, func(ctx context.Context) error {
			packs, err := w.repack(batch, suspect)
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
			return first, w.giveUp(marker.Position(first), refusal)
		}
	}
	return 0, mistakef("topic %s or topic %s refused a batch, although topic %[1]s takes each of its records alone", w.Topic, w.Markers)
}

// giveUp fails for the one record of a pack that was refused, unless the job was told to skip it.
func (w *transactor) giveUp(position string, refusal packError) error {
	records, err := refusal.pack.unpack()
	if err != nil {
		return err
	}
	return w.skipOrFail(position, fmt.Sprintf("topic %s refused %s, whose value starts %.100q: %v", w.Topic, records[0].describe(), records[0].Value, refusal))
}
