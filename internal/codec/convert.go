package codec

import (
	"encoding/binary"
	"fmt"
)

// Append converts the value that fills src, and appends it. On error it returns dst as it was.
func (c *Conversion) Append(dst, src []byte) ([]byte, error) { return c.AppendBatch(dst, src, 1) }

// AppendBatch is Append for n values that fill src back to back.
func (c *Conversion) AppendBatch(dst, src []byte, n int) ([]byte, error) {
	r, out := newReader(src), dst
	for range n {
		out = c.root.convert(out, &r)
	}
	if err := r.finish(); err != nil {
		return dst, fmt.Errorf("convert a stored value: %w", err)
	}
	return out, nil
}

func (s *step) convert(dst []byte, r *reader) []byte {
	switch from := s.from.Kind; {
	case r.err != nil:
		return dst
	case from != s.to.Kind:
		return widen(dst, r, from, s.to.Kind)
	case from == kindStruct:
		return s.convertFields(dst, r)
	case from.indirect():
		return s.convertIndirect(dst, r)
	case from == kindArray && s.from.Len > 0:
		return s.elem.convertRun(dst, r, s.from.Len)
	}
	start := r.pos
	s.from.skipLeaf(r)
	return append(dst, r.src[start:r.pos]...)
}

// skipLeaf checks and passes a value that has no parts.
func (s *shape) skipLeaf(r *reader) {
	switch k := s.Kind; {
	case s.hollow():
		r.upTo(0)
	case k == kindBool:
		r.bool()
	case k.signed():
		r.int(k)
	case k.unsigned():
		r.uint(k)
	case k == kindString || k == kindProto:
		r.counted()
	case k == kindBinary:
		r.optional()
	case k == kindTime:
		r.time()
	default: // Floats and complex numbers have a fixed size.
		r.take(uint64(s.least))
	}
}

func widen(dst []byte, r *reader, from, to kind) []byte {
	switch {
	case from.signed():
		return binary.AppendVarint(dst, r.int(from))
	case to.signed():
		return binary.AppendVarint(dst, int64(r.uint(from)))
	case to.unsigned():
		return binary.AppendUvarint(dst, r.uint(from))
	case to == kindComplex128:
		dst = appendFloat64(dst, float64(r.float32()))
	}
	return appendFloat64(dst, float64(r.float32()))
}

// convertFields converts the fields in their stored order, and then arranges the results.
func (s *step) convertFields(dst []byte, r *reader) []byte {
	if s.from.hollow() {
		r.upTo(0)
		return appendZero(dst, s.to)
	}
	bounds := append(make([]int, 0, 32), len(dst))
	for _, f := range s.fields {
		dst = f.convert(dst, r)
		bounds = append(bounds, len(dst))
	}
	end := len(dst)
	if s.to.hollow() {
		dst = appendZero(dst, s.to)
	}
	for i, source := range s.sources {
		if source == added {
			dst = appendZero(dst, s.to.Fields[i].Type)
		} else {
			dst = append(dst, dst[bounds[source]:bounds[source+1]]...)
		}
	}
	return append(dst[:bounds[0]], dst[end:]...)
}

func appendZero(dst []byte, s *shape) []byte { return append(dst, make([]byte, s.least)...) }

func (s *step) convertIndirect(dst []byte, r *reader) []byte {
	n, present := r.enter(s.from)
	if !present {
		return append(dst, 0)
	}
	defer r.leave()
	switch s.from.Kind {
	case kindPointer:
		return s.elem.convert(append(dst, 1), r)
	case kindSlice:
		return s.elem.convertRun(appendCount(dst, n), r, n)
	}
	return s.convertEntries(appendCount(dst, n), r, n)
}

func (s *step) convertRun(dst []byte, r *reader, n int) []byte {
	if s.to.Kind == kindUint8 {
		return append(dst, r.take(uint64(n))...)
	}
	for i := 0; i < n && r.err == nil; i++ {
		dst = s.convert(dst, r)
	}
	return dst
}

// convertEntries sorts the entries again, since converted keys may be in another order.
func (s *step) convertEntries(dst []byte, r *reader, n int) []byte {
	entries := make([]entry, n)
	for i := range entries {
		e := &entries[i]
		e.start = len(dst)
		dst = s.key.convert(dst, r)
		e.keyEnd = len(dst)
		dst = s.elem.convert(dst, r)
		e.end = len(dst)
	}
	sorted, err := sortEntries(dst, entries)
	if err != nil {
		r.fail(err)
		return dst
	}
	return sorted
}
