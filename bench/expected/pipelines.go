package expected

import (
	"encoding/json"
	"fmt"
	"hash/maphash"
	"iter"
	"runtime"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"
)

// A Pipeline is a workload that reads JSON records, and writes a JSON line for each.
type Pipeline interface {
	// Record returns record number i, as a pointer to a struct.
	Record(i, keys uint64) any
	// Input returns record number i as JSON.
	Input(i, keys uint64) ([]byte, error)
	// Check returns an error unless the lines, in any order, are the right output. It keeps the lines that it is given.
	Check(records, keys uint64, lines iter.Seq[[]byte]) error
}

// Pipelines are the pipelines by name.
var Pipelines = map[string]Pipeline{
	"orders":   pipeline[order, customer, receipt]{newOrder, (*customer).add},
	"readings": pipeline[reading, device, report]{newReading, (*device).add},
}

// output is a decoded line of output.
type output interface {
	comparable
	// origin returns the id of the line's record, and its turn among the records of its key, from 1.
	origin() (id string, turn uint64)
}

// A pipeline keeps a State for each key, and turns each In into an Out.
type pipeline[In, State any, Out output] struct {
	record func(i, keys uint64) In
	step   func(*State, In) Out
}

func keyOf(i, keys uint64) uint64 { return (mix(i) >> 1) % keys }

// idOf returns 16 hex digits, of which the first 8 are i.
func idOf(i uint64) string { return fmt.Sprintf("%08x%08x", i, uint32(mix(i))) }

func (p pipeline[In, State, Out]) Record(i, keys uint64) any { return new(p.record(i, keys)) }

func (p pipeline[In, State, Out]) Input(i, keys uint64) ([]byte, error) {
	return json.Marshal(p.record(i, keys))
}

// Check leaves one choice to the engine: the order in which a key's records arrive from
// the parallel sources. It reads that order from the output, runs the plain loop in the
// same order, and compares every field of every line.
func (p pipeline[In, State, Out]) Check(records, keys uint64, lines iter.Seq[[]byte]) error {
	h := newHistory(records, keys)
	seed := maphash.MakeSeed()
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for batch := range batches(lines) {
		group.Go(func() error {
			for _, line := range batch {
				var got Out
				if err := json.Unmarshal(line, &got); err != nil {
					return fmt.Errorf("%w: %s", err, line)
				}
				id, turn := got.origin()
				if err := h.add(id, turn, maphash.Comparable(seed, got)); err != nil {
					return fmt.Errorf("%w: %s", err, line)
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if h.lines != records {
		return fmt.Errorf("the output has %d lines for %d records", h.lines, records)
	}
	for _, turns := range h.turns {
		var state State
		for _, got := range turns {
			if want := p.step(&state, p.record(got.record, keys)); maphash.Comparable(seed, want) != got.hash {
				return fmt.Errorf("the line for record %d differs from the plain loop's %+v", got.record, want)
			}
		}
	}
	return nil
}

func batches(lines iter.Seq[[]byte]) iter.Seq[[][]byte] {
	const size = 4096
	return func(yield func([][]byte) bool) {
		var batch [][]byte
		for line := range lines {
			batch = append(batch, line)
			if len(batch) == size {
				if !yield(batch) {
					return
				}
				batch = nil
			}
		}
		yield(batch)
	}
}

// A history is what an engine wrote, by key and turn.
type history struct {
	mu sync.Mutex
	// turns has, for each key, a place for each of its records.
	turns [][]written
	// seen tells, for each record, whether it has a line.
	seen  []bool
	lines uint64
}

// written is a line of output: the number of its record, and a hash of its fields.
type written struct {
	record, hash uint64
	filled       bool
}

func newHistory(records, keys uint64) *history {
	counts := make([]int, keys)
	for i := range records {
		counts[keyOf(i, keys)]++
	}
	h := &history{turns: make([][]written, keys), seen: make([]bool, records)}
	for key, count := range counts {
		h.turns[key] = make([]written, count)
	}
	return h
}

func (h *history) add(id string, turn, hash uint64) error {
	record, err := strconv.ParseUint(id[:min(len(id), 8)], 16, 64)
	if err != nil || record >= uint64(len(h.seen)) {
		return fmt.Errorf("no record has the id %q", id)
	}
	turns := h.turns[keyOf(record, uint64(len(h.turns)))]
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.seen[record]:
		return fmt.Errorf("record %d has two lines", record)
	case turn < 1 || turn > uint64(len(turns)):
		return fmt.Errorf("record %d has turn %d, and its key has %d records", record, turn, len(turns))
	case turns[turn-1].filled:
		return fmt.Errorf("records %d and %d both have turn %d", turns[turn-1].record, record, turn)
	}
	h.seen[record], turns[turn-1] = true, written{record, hash, true}
	h.lines++
	return nil
}

// dice make the choices for one record.
type dice uint64

func diceFor(i uint64) *dice { return new(dice(mix(^i))) }

// roll returns a number below n.
func (d *dice) roll(n int) int {
	*d++
	return int(mix(uint64(*d)) % uint64(n))
}

func (d *dice) pick(choices []string) string { return choices[d.roll(len(choices))] }
