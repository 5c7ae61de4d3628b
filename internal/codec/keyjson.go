package codec

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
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
		return strconv.AppendInt(dst, r.keyInt(k), 10)
	case k.unsigned():
		return strconv.AppendUint(dst, r.keyUint(k), 10)
	case k == kindString:
		return renderString(dst, r.keyString())
	case s.byteArray():
		return s.renderParts(dst, r, false) // Its bytes are as in a value.
	}
	return s.renderParts(dst, r, true)
}

// ParseKey encodes a key that is given as JSON. For a string key, any text but a JSON string stands for itself.
func (s *Schema) ParseKey(text string) ([]byte, error) {
	if err := s.checkKey(); err != nil {
		return nil, err
	}
	if s.root.Kind == kindString {
		if unquoted, ok := parseJSON[string](text); ok && strings.HasPrefix(text, `"`) {
			text = unquoted
		}
		return []byte(text), nil
	}
	key, err := s.root.parseKey([]byte{}, strings.TrimSpace(text), "")
	if err != nil {
		return nil, fmt.Errorf("read key %q: %w", text, err)
	}
	return key, nil
}

// parseJSON does not take null for a T.
func parseJSON[T any](text string) (value T, ok bool) {
	var p *T
	if json.Unmarshal([]byte(text), &p) != nil || p == nil {
		return value, false
	}
	return *p, true
}

func (s *shape) parseKey(dst []byte, text string, at path) ([]byte, error) {
	switch k := s.Kind; {
	case k == kindBool && text == "false":
		return append(dst, 0), nil
	case k == kindBool && text == "true":
		return append(dst, 1), nil
	case k.signed():
		if i, err := strconv.ParseInt(text, 10, k.bits()); err == nil {
			return appendKeyInt(dst, i), nil
		}
	case k.unsigned():
		if u, err := strconv.ParseUint(text, 10, k.bits()); err == nil {
			return binary.BigEndian.AppendUint64(dst, u), nil
		}
	case k == kindString:
		if unquoted, ok := parseJSON[string](text); ok {
			return appendKeyString(dst, unquoted), nil
		}
	case s.byteArray():
		if data, ok := parseJSON[[]byte](text); ok && len(data) == s.Len && text[0] == '[' {
			return append(dst, data...), nil
		}
	case k == kindArray:
		if elems, ok := parseJSON[[]json.RawMessage](text); ok && len(elems) == s.Len {
			return s.parseKeyElems(dst, elems, at)
		}
	case k == kindStruct:
		if fields, ok := parseJSON[map[string]json.RawMessage](text); ok && len(fields) == len(s.Fields) {
			return s.parseKeyFields(dst, fields, at)
		}
	}
	return nil, fmt.Errorf("%s must be %s, written as JSON", at, s.describe())
}

func (s *shape) parseKeyElems(dst []byte, elems []json.RawMessage, at path) (_ []byte, err error) {
	for i := 0; i < len(elems) && err == nil; i++ {
		dst, err = s.Elem.parseKey(dst, string(elems[i]), at.elem(kindArray))
	}
	return dst, err
}

func (s *shape) parseKeyFields(dst []byte, fields map[string]json.RawMessage, at path) (_ []byte, err error) {
	for i := 0; i < len(s.Fields) && err == nil; i++ {
		f := s.Fields[i]
		dst, err = f.Type.parseKey(dst, string(fields[f.Name]), at.field(f.Name))
	}
	return dst, err
}
