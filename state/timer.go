package state

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/state/entries"
)

// Timer holds at most one time for each key, and finds the earliest of all keys.
type Timer struct{ timers }

// NewTimer declares a timer, by the wall clock or else by event time.
func NewTimer(t *Table, name string, wall bool) *Timer {
	kind := weirpb.State_EVENT_TIMER
	if wall {
		kind = weirpb.State_WALL_TIMER
	}
	m := &Timer{timers{cells: newCells[alarm](t), declaration: t.newDeclaration(&weirpb.State{Name: name, Kind: kind})}}
	m.stored.at = math.MinInt64
	t.declare(m)
	return m
}

// An alarm is the cell of a timer.
type alarm struct {
	at int64
	// queued is the time of the row's reminder in the queue, which is never after at. Setting a timer to a later
	// time does not touch the queue: the reminder is replaced when it reaches the front.
	queued int64
	// was is the time that was saved, if the cell is dirty and not fresh.
	was int64
}

// timers is the column of a timer. Every alarm in it has a reminder in the queue.
type timers struct {
	cells[alarm]
	declaration
	queue queue
	count int
	// batch and batchRows are scratch space for refill.
	batch     [MaxRun]reminder
	batchRows [MaxRun]uint32
	// The column fetches the store's timers in order of time. stored says where the next fetch starts, and whether
	// any timers are left to fetch.
	stored struct {
		at   int64
		key  entries.Address
		more bool
	}
}

// Set sets the current key's timer, in place of any earlier setting.
func (m *Timer) Set(at int64) {
	m.cell()
	c := m.edit(m.t.row)
	c.val.at = at
	switch {
	case c.stamp&present == 0:
		m.add(c, m.t.row)
	case at < c.val.queued:
		m.remind(c, m.t.row)
	}
}

// Get returns the time of the current key's timer, and whether it is set.
func (m *Timer) Get() (int64, bool) {
	if c := m.cell(); c.stamp&present != 0 {
		return c.val.at, true
	}
	return 0, false
}

// Clear removes the current key's timer.
func (m *Timer) Clear() {
	if m.cell().stamp&present != 0 {
		m.remove(m.t.row)
	}
}

// Next returns the earliest time of all keys, and whether any timer is set.
func (m *Timer) Next() (at int64, ok bool) {
	for {
		first, ok := m.settle()
		if !m.stored.more || ok && first.at <= m.stored.at {
			return first.at, ok
		}
		m.fetchEarliest()
	}
}

// Fire removes the earliest timer and selects its key, unless it is later than upTo. No key may be selected.
func (m *Timer) Fire(upTo int64) (at int64, ok bool) {
	m.t.makeRoom()
	at, ok = m.Next()
	if !ok || at > upTo {
		return 0, false
	}
	m.t.row = m.queue.soon[0].row
	m.queue.soon.pop()
	m.remove(m.t.row)
	return at, true
}

// cell returns the current key's alarm for reading.
func (m *timers) cell() *cell[alarm] {
	c := m.at(m.current())
	if !m.t.knows(c.stamp) {
		return m.fetch()
	}
	return c
}

func (m *timers) edit(row uint32) *cell[alarm] {
	c := m.own(row)
	if c.stamp < m.t.epoch {
		c.stamp, c.val.was = m.t.changed(c.stamp), c.val.at
	}
	return c
}

func (m *timers) add(c *cell[alarm], row uint32) {
	c.stamp |= present | known
	m.count++
	m.t.size++
	m.t.bytes += reminderBytes
	m.remind(c, row)
}

func (m *timers) remove(row uint32) {
	c := m.edit(row)
	c.stamp = emptied(c.stamp)
	m.count--
	m.t.size--
	m.t.bytes -= reminderBytes
}

func (m *timers) remind(c *cell[alarm], row uint32) {
	c.val.queued = c.val.at
	m.queue.push(reminder{c.val.at, row})
	if m.queue.len() > 2*m.count+pageRows {
		m.dropStale()
	}
}

// valid reports whether r is the reminder of its row.
func (m *timers) valid(r reminder) bool {
	c := m.at(r.row)
	return c.stamp&present != 0 && c.val.queued == r.at
}

// dropStale leaves one reminder for each alarm.
func (m *timers) dropStale() {
	old, seen := m.queue, make(map[uint32]bool, m.count)
	m.queue = queue{}
	for r := range old.all {
		if m.valid(r) && !seen[r.row] {
			seen[r.row] = true
			m.queue.push(r)
		}
	}
}

// settle returns the reminder of the earliest alarm, and leaves it at the front of the queue. On the way it
// drops stale reminders, and replaces those whose alarm was set to a later time.
func (m *timers) settle() (first reminder, ok bool) {
	for q := &m.queue; q.len() > 0; {
		if len(q.soon) == 0 {
			m.refill()
			continue
		}
		first = q.soon[0]
		if m.valid(first) && m.at(first.row).val.at == first.at {
			return first, true
		}
		q.soon.pop()
		m.renew(first)
	}
	return reminder{}, false
}

// renew replaces a reminder that has left the queue, if its alarm was put off.
func (m *timers) renew(r reminder) {
	if m.valid(r) {
		a := &m.own(r.row).val
		a.queued = a.at
		m.queue.push(reminder{a.at, r.row})
	}
}

// refill moves the next reminders to the heap, and reads from their rows so that the cache misses overlap.
func (m *timers) refill() {
	batch, rows := m.queue.take(m.batch[:0]), m.batchRows[:0]
	for _, r := range batch {
		rows = append(rows, r.row)
	}
	m.t.touched += m.touch(rows)
	rows = rows[:0]
	for _, r := range batch {
		if m.valid(r) && m.at(r.row).val.at == r.at {
			m.queue.soon.push(r)
			rows = append(rows, r.row)
		} else {
			m.renew(r)
		}
	}
	m.t.touch(rows)
	for _, row := range rows {
		m.t.touched += m.t.rows.keys.at(row).word
	}
}

func (m *timers) fetch() *cell[alarm] {
	m.t.makeRoom()
	m.demand()
	m.load()
	return m.at(m.t.row)
}

func (m *timers) load() {
	row := m.t.row
	m.own(row).stamp = known
	m.seek(nil, func(_ []byte, e *entries.Entry) bool {
		m.check(m.restore(row, nil, e))
		return false
	})
}

// fetchEarliest fetches the next few timers from the store. It skips the rows that are known, since their cells
// are newer than the store. It also fetches what the timers' callbacks are likely to read.
func (m *timers) fetchEarliest() {
	var fetched []uint32
	s, count, most := &m.stored, 0, min(max(m.t.budget/budgetPerTimer, chunkEntries), mostTimers)
	s.key.State, s.more = []byte(m.Name), false
	m.check(m.t.store.Timers(s.at, s.key, func(at int64, key entries.Address) bool {
		if row := m.t.rows.of(key.Key); m.at(row).stamp&known == 0 {
			m.restoreTime(row, at)
			fetched = append(fetched, row)
		}
		count++
		if count == most {
			s.at, s.key.Group, s.key.Key, s.more = at, key.Group, bytes.Clone(key.Key), true
		}
		return !s.more
	}))
	m.t.prefetch(fetched, byTimers)
}

// A fetch takes one timer for each budgetPerTimer bytes of the cache, up to mostTimers.
const (
	budgetPerTimer = 16 << 10
	mostTimers     = 2048
)

func (m *timers) restore(row uint32, _ []byte, e *entries.Entry) error {
	at, n := binary.Varint(e.Value)
	if n <= 0 {
		return errors.New("a stored timer has no time")
	}
	m.restoreTime(row, at)
	return nil
}

func (m *timers) restoreTime(row uint32, at int64) {
	c := m.own(row)
	c.val.at = at
	m.add(c, row)
}

// reset empties the column. The next fetch from the store starts at the earliest time that any timer can have.
func (m *timers) reset() {
	for r := range m.queue.all {
		if s := &m.stored; !s.more || r.at < s.at {
			s.at, s.more = r.at, true
		}
	}
	m.stored.key, m.stored.more = entries.Address{}, true
	m.cells.reset()
	m.queue, m.count = queue{}, 0
}

func (m *timers) expire(int) int { return 0 }

func (m *timers) freeze() frozenColumn {
	encoding := form[int64]{encode: func(dst []byte, at *int64) ([]byte, error) { return binary.AppendVarint(dst, *at), nil }}
	return freezeCells(&m.cells, nil, func(w *imageWriter, _ uint32, c *cell[alarm]) {
		if c.stamp&present != 0 {
			encoding.put(w, nil, &c.val.at, entries.Never)
		} else {
			w.remove(entries.Delete, nil)
		}
		if w.replaced != nil && c.stamp&fresh == 0 && (c.stamp&present == 0 || c.val.at != c.val.was) {
			w.replaced(w.entry.Key, c.val.was)
		}
	})
}
