package codec

import (
	"fmt"
	"strconv"
)

// AppendKeyJSON appends an encoded key as JSON. On error it returns dst as it was.
func (s *Schema) AppendKeyJSON(dst, key []byte) ([]byte, error) {
	if err := s.checkKey(); err != nil {
		return dst, err
	}
	if s.root.Kind == kindString {
		return renderString(dst, key), nil
	}
	r := newReader(key)
	out := s.root.renderKey(dst, &r)
	if err := r.finish(); err != nil {
		return dst, fmt.Errorf("read a stored key: %w", err)
	}
	return out, nil
}

func (s *Schema) checkKey() error {
	if err := s.root.checkKey(); err != nil {
		return fmt.Errorf("type %s cannot be a key: %w", s.Describe(), err)
	}
	return nil
}

func (s *shape) renderKey(dst []byte, r *reader) []byte {
	switch k := s.Kind; {
	case k == kindBool:
		return strconv.AppendBool(dst, r.bool())
	case k.signed():
		return s.renderInt(dst, r.keyInt(k))
	case k.unsigned():
		return s.renderUint(dst, r.keyUint(k))
	case k == kindString:
		return renderString(dst, r.keyString())
	case s.byteArray():
		return s.renderParts(dst, r, false) // Its bytes are as in a value.
	}
	return s.renderParts(dst, r, true)
}

// ParseKeyJSON appends the encoding of a key that is given as JSON. It is the inverse of [Schema.AppendKeyJSON].
// On error it returns dst as it was.
func (s *Schema) ParseKeyJSON(dst, text []byte) ([]byte, error) {
	if err := s.checkKey(); err != nil {
		return dst, err
	}
	if s.root.Kind != kindString {
		return s.root.parseAll(dst, text, true)
	}
	p := parser{src: text}
	key, ok := p.string()
	p.skipSpace()
	if !ok || p.pos < len(text) {
		return dst, &mismatch{want: "a string, in quotes", inKey: true}
	}
	return append(dst, key...), nil
}

// ParseKey encodes a key as a person types it. For a string key, the text is the key, with any quotes that it
// has. Any other key is JSON, though a UUID or an enumeration's name needs no quotes.
func (s *Schema) ParseKey(text string) ([]byte, error) {
	if s.root.Kind == kindString {
		return []byte(text), nil
	}
	key, err := s.ParseKeyJSON([]byte{}, []byte(text))
	if err == nil {
		return key, nil
	}
	if key, notText := s.ParseKeyJSON(key, renderString(nil, text)); notText == nil {
		return key, nil
	}
	return nil, fmt.Errorf("read key %q: %w", text, err)
}
