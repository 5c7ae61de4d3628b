// Package expected computes the right answer of each workload with a plain
// loop. It shares no code with the engines' jobs.
package expected

import (
	"encoding/json"
	"fmt"
	"strconv"
)

// Answer is the number of a workload's digests, and their sum.
type Answer struct{ Outputs, Checksum uint64 }

func (a Answer) String() string {
	return fmt.Sprintf("%d outputs with the checksum %016x", a.Outputs, a.Checksum)
}

// Add adds totals as both engines print them: {"outputs": n, "checksum": "16 hex digits"}.
func (a *Answer) Add(object []byte) error {
	var part struct {
		Outputs  uint64
		Checksum string
	}
	if err := json.Unmarshal(object, &part); err != nil {
		return err
	}
	sum, err := strconv.ParseUint(part.Checksum, 16, 64)
	a.Outputs += part.Outputs
	a.Checksum += sum
	return err
}

// Of returns the answer of a workload, which must exist.
func Of(workload string, records, keys uint64) Answer {
	l := &loop{records: records, keys: keys}
	map[string]func(){
		"count": l.count, "slow": l.count, "latest": l.count,
		"visits": l.visits, "words": l.words, "sliding": l.sliding, "session": l.session,
	}[workload]()
	return l.answer
}

func mix(x uint64) uint64 {
	z := (x + 1) * 0x9E3779B97F4A7C15
	z = (z ^ z>>30) * 0xBF58476D1CE4E5B9
	z = (z ^ z>>27) * 0x94D049BB133111EB
	return z ^ z>>31
}

func digest(a, b uint64) uint64 { return mix(mix(a) + b) }

type loop struct {
	records, keys uint64
	answer        Answer
}

func (l *loop) event(i uint64) (key, amount, time uint64) {
	return (mix(i) >> 1) % l.keys, i % 1000, i / 200 * 2
}

func (l *loop) emit(a, b uint64) {
	l.answer.Outputs++
	l.answer.Checksum += digest(a, b)
}

func (l *loop) count() {
	counts := make([]uint64, l.keys)
	for i := range l.records {
		key, _, _ := l.event(i)
		counts[key]++
		l.emit(key, counts[key])
	}
}

func (l *loop) visits() {
	counts := make([]uint64, 8*l.keys)
	for i := range l.records {
		key, amount, _ := l.event(i)
		page := 8*key + amount%8
		counts[page]++
		l.emit(page, counts[page])
	}
}

func (l *loop) words() {
	counts, hashes := make([]uint64, l.keys), make([]uint64, l.keys)
	for word := range l.keys {
		for _, c := range "w" + strconv.FormatUint(word, 10) {
			hashes[word] = 31*hashes[word] + uint64(c)
		}
	}
	for j := range 10 * l.records {
		r := mix(j)
		word := (r >> 8) % min(l.keys, 2<<((r&0xFF)%20))
		counts[word]++
		l.emit(hashes[word], counts[word])
	}
}

// window is not there while its end is zero.
type window struct{ end, sum uint64 }

func (l *loop) fire(key uint64, w window) {
	if w.end > 0 {
		l.emit(digest(key, w.end), w.sum)
	}
}

func (l *loop) sliding() {
	_, _, last := l.event(l.records)
	windows := make([]window, (last/2000+6)*l.keys)
	for i := range l.records {
		key, amount, time := l.event(i)
		for end := time/2000*2000 + 2000; end <= time+10_000; end += 2000 {
			w := &windows[end/2000*l.keys+key]
			*w = window{end, w.sum + amount}
		}
	}
	for i, w := range windows {
		l.fire(uint64(i)%l.keys, w)
	}
}

func (l *loop) session() {
	open := make([]window, l.keys)
	for i := range l.records {
		key, amount, time := l.event(i)
		if time > open[key].end {
			l.fire(key, open[key])
			open[key] = window{}
		}
		open[key] = window{time + 1999, open[key].sum + amount}
	}
	for key, w := range open {
		l.fire(uint64(key), w)
	}
}
