package codec

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"time"
)

// This file has both directions for the parts whose JSON could lose something: times, types that marshal
// themselves, and protobuf messages. Where no text gives the same bytes back, the JSON is {"$stored":BASE64},
// which holds the part's encoding.
const storedLabel = `"$stored"`

func renderStored(dst, encoding []byte) []byte {
	return append(renderBytes(append(dst, "{"+storedLabel+":"...), encoding), '}')
}

// guessLabel follows storedLabel if a schema does not say whether its Decimal is that of shopspring/decimal.
const guessLabel = `"$ifShopspring"`

// renderGuess renders a Decimal of the first release. It shows the amount that the bytes may be, but not as a fact.
func renderGuess(dst, data, encoding []byte) []byte {
	amount, err := showDecimal(data, false)
	if err != nil {
		return renderBytes(dst, data)
	}
	dst = renderBytes(append(dst, "{"+storedLabel+":"...), encoding)
	return append(renderString(append(dst, ","+guessLabel+":"...), amount), '}')
}

// mayBeStored reports whether the JSON of s can be the $stored object.
func (s *shape) mayBeStored() bool {
	return s.Kind == kindTime || s.Kind == kindBinary || s.Kind == kindProto || s.Kind == kindPointer
}

// comesBack reports whether JSON parses to the given encoding.
func (s *shape) comesBack(text, encoding []byte) bool {
	parsed, err := s.parseAll(nil, text, false)
	return err == nil && bytes.Equal(parsed, encoding)
}

// renderPointed renders what a pointer points to. The pointer's encoding began at start.
func (s *shape) renderPointed(dst []byte, r *reader, start int) []byte {
	out := s.Elem.render(dst, r)
	if text := out[len(dst):]; r.exact && string(text) == "null" || bytes.HasPrefix(text, []byte("{"+storedLabel)) {
		return renderStored(dst, r.src[start:r.pos])
	}
	return out
}

func (s *shape) renderBinary(dst []byte, r *reader) []byte {
	start, form := r.pos, s.textForm()
	data, present := r.optional()
	switch {
	case !present && (form == nil || form.zero == ""):
		return append(dst, "null"...)
	case !present:
		return renderString(dst, form.zero)
	case s.Text == "" && s.Name == nameDecimal:
		return renderGuess(dst, data, r.src[start:r.pos])
	case form == nil:
		return renderBytes(dst, data)
	}
	encoding := r.src[start:r.pos]
	text, err := form.show(data, r.exact)
	if err != nil && standardFormats[s.Name] != nil {
		r.fail(fmt.Errorf("unmarshal %s: %w", s.Name, err))
	}
	if r.exact && text == form.zero {
		text = "+" + text // A number that was computed to be zero is stored otherwise than the zero value.
	}
	if out := renderString(dst, text); err == nil && (!r.exact || s.comesBack(out[len(dst):], encoding)) {
		return out
	}
	return renderStored(dst, encoding)
}

func (s *shape) parseBinary(dst []byte, p *parser) ([]byte, error) {
	if p.take("null") {
		return append(dst, 0), nil
	}
	form := s.textForm()
	if form == nil {
		data, ok := p.base64()
		if !ok {
			return nil, &mismatch{want: "the bytes of a " + s.Name + " in base64"}
		}
		return append(appendCount(dst, len(data)), data...), nil
	}
	text, ok := p.string()
	if !ok && s.Text != textVerbatim {
		text, ok = p.number()
	}
	if ok && form.zero != "" && string(text) == form.zero {
		return append(dst, 0), nil
	}
	data, err := form.parse(string(text))
	if !ok || err != nil {
		return nil, &mismatch{want: form.what}
	}
	return append(appendCount(dst, len(data)), data...), nil
}

func (s *shape) renderProto(dst []byte, r *reader) []byte {
	start := r.pos
	data := r.counted()
	if s.message == nil {
		return renderBytes(dst, data)
	}
	text, err := showMessage(s.message, data)
	if err != nil || r.exact && !s.comesBack(text, r.src[start:r.pos]) {
		return renderStored(dst, r.src[start:r.pos])
	}
	return append(dst, text...)
}

func (s *shape) parseProto(dst []byte, p *parser) ([]byte, error) {
	if s.message == nil {
		data, ok := p.base64()
		if !ok {
			return nil, &mismatch{want: "the bytes of a " + s.describe() + " in base64"}
		}
		return appendString(dst, string(data)), nil
	}
	data, err := parseMessage(s.message, p.raw())
	if err != nil {
		return nil, &mismatch{want: fmt.Sprintf("%s (%v)", s.describe(), err)}
	}
	return appendString(dst, string(data)), nil
}

// fixedZone starts the brackets of a time whose zone has no rules.
const fixedZone = "fixed"

// renderTime gives RFC 3339. An exact time that is neither UTC nor local adds its zone in brackets, as in RFC 9557.
func (s *shape) renderTime(dst []byte, r *reader) []byte {
	start := r.pos
	t := r.time()
	_, offset := t.Zone()
	if offset%60 != 0 {
		t = t.UTC() // RFC 3339 would drop the seconds, and so name another instant.
	}
	encoding := r.src[start:r.pos]
	stored := newReader(encoding)
	stored.varint()
	stored.uvarint()
	zone := stored.byte()
	if !r.exact || r.err != nil || zone == zoneUTC && 0 <= t.Year() && t.Year() <= 9999 {
		return append(t.AppendFormat(append(dst, '"'), time.RFC3339Nano), '"')
	}
	layout, suffix := "2006-01-02T15:04:05.999999999-07:00", ""
	stored.varint()
	switch zone {
	case zoneUTC:
		layout = time.RFC3339Nano
	case zoneFixed:
		suffix = "[" + strings.TrimSpace(fixedZone+" "+string(stored.counted())) + "]"
	case zoneRules:
		suffix = "[" + string(stored.counted()) + "]"
	}
	out := renderString(dst, t.Format(layout)+suffix)
	if s.comesBack(out[len(dst):], encoding) {
		return out
	}
	return renderStored(dst, encoding)
}

func parseTime(dst []byte, p *parser) ([]byte, error) {
	text, _ := p.string()
	instant, zone, hasZone := strings.Cut(string(text), "[")
	zone, closed := strings.CutSuffix(zone, "]")
	t, err := time.Parse(time.RFC3339Nano, instant)
	if err != nil || hasZone != closed {
		return nil, &mismatch{want: `a time, such as "2026-03-14T08:30:00Z"`}
	}
	_, offset := t.Zone()
	dst = binary.AppendUvarint(binary.AppendVarint(dst, t.Unix()+yearOneToUnix), uint64(t.Nanosecond()))
	switch word, name, _ := strings.Cut(zone, " "); {
	case !hasZone && strings.HasSuffix(instant, "Z"):
		return append(dst, zoneUTC), nil
	case !hasZone:
		return binary.AppendVarint(append(dst, zoneLocal), int64(offset)), nil
	case word == fixedZone:
		return appendString(binary.AppendVarint(append(dst, zoneFixed), int64(offset)), name), nil
	}
	return appendString(binary.AppendVarint(append(dst, zoneRules), int64(offset)), zone), nil
}
