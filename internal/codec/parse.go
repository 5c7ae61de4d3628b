package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// ParseJSON appends the encoding of a value that is given as JSON. It takes what [Schema.AppendJSON] writes, and
// of what [Schema.AppendExactJSON] writes it gives back the very bytes. A struct needs all its fields, in any
// order. On error it returns dst as it was, and the error names the field.
func (s *Schema) ParseJSON(dst, text []byte) ([]byte, error) {
	return s.root.parseAll(dst, text, false)
}

func (s *shape) parseAll(dst, text []byte, inKey bool) ([]byte, error) {
	p := parser{src: text, inKey: inKey}
	out, err := s.parse(dst, &p)
	p.skipSpace()
	if err == nil && p.pos < len(text) {
		err = s.mismatch()
	}
	if m, ok := errors.AsType[*mismatch](err); ok {
		m.inKey = inKey
	}
	if err != nil {
		return dst, err
	}
	return out, nil
}

// A mismatch says that some JSON is not of the type that belongs in its place.
type mismatch struct {
	// at is the path to the place. It grows at its start, as the error passes up.
	at    string
	want  string
	inKey bool
}

func (m *mismatch) Error() string {
	place := path(strings.TrimPrefix(m.at, ".")).String()
	if m.at == "" && m.inKey {
		place = "the key"
	}
	return place + " must be " + m.want
}

func (s *shape) mismatch() error {
	switch {
	case s.Text == textUUID:
		return &mismatch{want: textForms[textUUID].what}
	case len(s.Names) > 0:
		return &mismatch{want: s.describe() + " or one of " + strings.Join(strings.Fields(strings.Join(s.Names, " ")), ", ")}
	}
	return &mismatch{want: s.describe() + ", written as JSON"}
}

// within puts a step at the start of an error's path.
func within(step string, err error) error {
	if m, ok := errors.AsType[*mismatch](err); ok {
		m.at = step + m.at
	}
	return err
}

func (s *shape) parse(dst []byte, p *parser) ([]byte, error) {
	if s.mayBeStored() {
		if encoding, ok := p.stored(); ok {
			r := newReader(encoding)
			r.depth = p.depth
			s.render(nil, &r)
			return append(dst, encoding...), r.finish()
		}
	}
	switch s.Kind {
	case kindTime:
		return parseTime(dst, p)
	case kindBinary:
		return s.parseBinary(dst, p)
	case kindProto:
		return s.parseProto(dst, p)
	case kindCycle:
		return s.target.parse(dst, p)
	case kindArray:
		return s.parseArray(dst, p)
	case kindStruct:
		return s.parseStruct(dst, p)
	case kindPointer, kindSlice, kindMap:
		return s.parseIndirect(dst, p)
	}
	dst, ok := s.parseScalar(dst, p)
	if !ok {
		return nil, s.mismatch()
	}
	return dst, nil
}

func (s *shape) parseScalar(dst []byte, p *parser) (_ []byte, ok bool) {
	switch s.Kind {
	case kindBool:
		if p.take("true") {
			return append(dst, 1), true
		}
		return append(dst, 0), p.take("false")
	case kindString:
		text, ok := p.string()
		if p.inKey {
			return appendKeyString(dst, string(text)), ok
		}
		return append(binary.AppendUvarint(dst, uint64(len(text))), text...), ok
	case kindFloat32:
		return parseFloat(dst, p, 32)
	case kindFloat64:
		return parseFloat(dst, p, 64)
	case kindComplex64:
		return parseComplex(dst, p, 32)
	case kindComplex128:
		return parseComplex(dst, p, 64)
	}
	digits, ok := p.number()
	if !ok {
		name, _ := p.string()
		if i := slices.Index(s.Names, string(name)); i >= 0 && len(name) > 0 {
			digits = strconv.AppendInt(nil, int64(i), 10)
		}
	}
	return s.parseInteger(dst, digits, p.inKey)
}

func (s *shape) parseInteger(dst, digits []byte, inKey bool) (_ []byte, ok bool) {
	if s.Kind.signed() {
		i, err := strconv.ParseInt(string(digits), 10, s.Kind.bits())
		if inKey {
			return appendKeyInt(dst, i), err == nil
		}
		return binary.AppendVarint(dst, i), err == nil
	}
	u, err := strconv.ParseUint(string(digits), 10, s.Kind.bits())
	switch {
	case inKey:
		return binary.BigEndian.AppendUint64(dst, u), err == nil
	case s.Kind == kindUint8:
		return append(dst, byte(u)), err == nil
	}
	return binary.AppendUvarint(dst, u), err == nil
}

func parseFloat(dst []byte, p *parser, bits int) (_ []byte, ok bool) {
	text, isNumber := p.number()
	if !isNumber {
		text, _ = p.string()
	}
	if payload, isNaN := strings.CutPrefix(string(text), nanPrefix); isNaN {
		word, err := strconv.ParseUint(payload, 16, bits)
		return binary.LittleEndian.AppendUint64(dst, word)[:len(dst)+bits/8], err == nil
	}
	f, err := strconv.ParseFloat(string(text), bits)
	ok = err == nil && isNumber != (math.IsNaN(f) || math.IsInf(f, 0))
	if bits == 32 {
		return appendFloat32(dst, float32(f)), ok
	}
	return appendFloat64(dst, f), ok
}

func parseComplex(dst []byte, p *parser, bits int) (_ []byte, ok bool) {
	for _, before := range []string{"[", ","} {
		if !p.take(before) {
			return nil, false
		}
		dst, ok = parseFloat(dst, p, bits)
		if !ok {
			return nil, false
		}
	}
	return dst, p.take("]")
}

// parseElements appends the elements of a JSON array, and counts them.
func (s *shape) parseElements(dst []byte, p *parser) (_ []byte, n int, err error) {
	ok, err := p.each("[]", func() (err error) {
		n++
		dst, err = s.Elem.parse(dst, p)
		return err
	})
	if err == nil && !ok {
		return nil, 0, s.mismatch()
	}
	return dst, n, within("[]", err)
}

func (s *shape) parseArray(dst []byte, p *parser) ([]byte, error) {
	if s.uuidSized() { // The first release's schemas do not say which arrays are UUIDs.
		if text, ok := p.string(); ok {
			data, err := parseUUID(string(text))
			if err != nil {
				return nil, s.mismatch()
			}
			return append(dst, data...), nil
		}
	}
	inKey := p.inKey
	p.inKey = inKey && !s.byteArray() // An array of bytes is the same in a key as in a value.
	dst, n, err := s.parseElements(dst, p)
	p.inKey = inKey
	switch {
	case err != nil:
		return nil, err
	case n != s.Len:
		return nil, s.mismatch()
	case n == 0 && !inKey:
		return append(dst, 0), nil
	}
	return dst, nil
}

func (s *shape) parseStruct(dst []byte, p *parser) ([]byte, error) {
	type span struct{ field, start, end int }
	spans, start, inOrder := make([]span, 0, 16), len(dst), true
	ok, err := p.each("{}", func() (err error) {
		name, ok := p.string()
		if !ok || !p.take(":") {
			return s.mismatch()
		}
		i := len(spans)
		if i >= len(s.Fields) || s.Fields[i].Name != string(name) {
			i, inOrder = slices.IndexFunc(s.Fields, func(f field) bool { return f.Name == string(name) }), false
		}
		if i < 0 {
			return &mismatch{want: fmt.Sprintf("%s, which has no field %.100q", s.describe(), name)}
		}
		from := len(dst)
		dst, err = s.Fields[i].Type.parse(dst, p)
		if err != nil {
			return within("."+s.Fields[i].Name, err)
		}
		spans = append(spans, span{i, from, len(dst)})
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case !ok:
		return nil, s.mismatch()
	case s.hollow() && !p.inKey:
		return append(dst, 0), nil
	case inOrder && len(spans) == len(s.Fields):
		return dst, nil
	}
	slices.SortFunc(spans, func(a, b span) int { return a.field - b.field })
	end := len(dst)
	for i, f := range s.Fields {
		if i == len(spans) || spans[i].field != i || i+1 < len(spans) && spans[i+1].field == i {
			return nil, &mismatch{want: fmt.Sprintf("%s, with field %s exactly once", s.describe(), f.Name)}
		}
		dst = append(dst, dst[spans[i].start:spans[i].end]...)
	}
	return append(dst[:start], dst[end:]...), nil
}

func (s *shape) parseIndirect(dst []byte, p *parser) (_ []byte, err error) {
	if p.take("null") {
		return append(dst, 0), nil
	}
	if p.depth == maxDepth {
		return nil, errTooDeep
	}
	p.depth++
	defer func() { p.depth-- }()
	start, n := len(dst), 0
	switch {
	case s.Kind == kindPointer:
		return s.Elem.parse(append(dst, 1), p)
	case s.Kind == kindMap:
		dst, n, err = s.parseEntries(dst, p)
	case s.Elem.Kind == kindUint8:
		data, ok := p.base64()
		if !ok {
			return nil, &mismatch{want: "bytes in base64"}
		}
		dst, n = append(dst, data...), len(data)
	default:
		dst, n, err = s.parseElements(dst, p)
	}
	if err != nil {
		return nil, err
	}
	return slices.Insert(dst, start, appendCount(make([]byte, 0, binary.MaxVarintLen64), n)...), nil
}

// parseEntries appends the entries of a map in their stored order, and counts them.
func (s *shape) parseEntries(dst []byte, p *parser) (_ []byte, n int, err error) {
	brackets, before, between, after := "[]", "[", ",", "]"
	if s.Key.Kind == kindString || s.Key.Kind.integer() {
		brackets, before, between, after = "{}", "", ":", ""
	}
	var entries []entry
	ok, err := p.each(brackets, func() (err error) {
		e := entry{start: len(dst)}
		if !p.take(before) {
			return s.mismatch()
		}
		dst, err = s.Key.parseMapKey(dst, p)
		if err != nil {
			return within("[key]", err)
		}
		e.keyEnd = len(dst)
		if !p.take(between) {
			return s.mismatch()
		}
		dst, err = s.Elem.parse(dst, p)
		if err != nil {
			return within("[]", err)
		}
		if !p.take(after) {
			return s.mismatch()
		}
		e.end = len(dst)
		entries = append(entries, e)
		return nil
	})
	if err != nil {
		return nil, 0, err
	}
	if !ok {
		return nil, 0, s.mismatch()
	}
	dst, err = sortEntries(dst, entries)
	return dst, len(entries), err
}

// parseMapKey is parse, but for an integer, which is in quotes as the key of an object.
func (s *shape) parseMapKey(dst []byte, p *parser) ([]byte, error) {
	if !s.Kind.integer() {
		return s.parse(dst, p)
	}
	digits, _ := p.string()
	dst, ok := s.parseInteger(dst, digits, false)
	if !ok {
		return nil, &mismatch{want: s.describe() + " in quotes"}
	}
	return dst, nil
}
