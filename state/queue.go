package state

// A reminder says that a row's timer is not due before a time.
type reminder struct {
	at  int64
	row uint32
}

const reminderBytes = 24 // with the room that a growing slice leaves

// queue is a heap of reminders with the earliest first. Four children share a cache line.
type queue []reminder

func (q *queue) push(r reminder) {
	h := append(*q, r)
	i := len(h) - 1
	for ; i > 0 && r.at < h[(i-1)/4].at; i = (i - 1) / 4 {
		h[i] = h[(i-1)/4]
	}
	h[i], *q = r, h
}

func (q *queue) pop() {
	h := *q
	last := h[len(h)-1]
	if *q = h[:len(h)-1]; len(*q) > 0 {
		q.replaceFirst(last)
	}
}

func (q *queue) replaceFirst(r reminder) {
	h, i := *q, 0
	for first := 1; first < len(h); first = 4*i + 1 {
		least, at := first, h[first].at
		for j := first + 1; j < min(first+4, len(h)); j++ {
			if h[j].at < at {
				least, at = j, h[j].at
			}
		}
		if at >= r.at {
			break
		}
		h[i], i = h[least], least
	}
	h[i] = r
}
