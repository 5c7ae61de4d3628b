package codec

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"time"
	"unicode/utf8"
	"unsafe"
)

// AppendJSON appends the stored value that fills src as JSON. On error it returns dst as it was.
func (s *Schema) AppendJSON(dst, src []byte) ([]byte, error) {
	r := newReader(src)
	out := s.root.render(dst, &r)
	if err := r.finish(); err != nil {
		return dst, fmt.Errorf("read a stored value: %w", err)
	}
	return out, nil
}

func (s *shape) render(dst []byte, r *reader) []byte {
	if s.hollow() {
		r.upTo(0)
	}
	switch s.Kind {
	case kindBool:
		return strconv.AppendBool(dst, r.bool())
	case kindInt8, kindInt16, kindInt32, kindInt64:
		return strconv.AppendInt(dst, r.int(s.Kind), 10)
	case kindUint8, kindUint16, kindUint32, kindUint64:
		return strconv.AppendUint(dst, r.uint(s.Kind), 10)
	case kindFloat32:
		return renderFloat(dst, r.float32())
	case kindFloat64:
		return renderFloat(dst, r.float64())
	case kindComplex64:
		return renderList(dst, r, "[]", 2, func(dst []byte, _ int) []byte { return renderFloat(dst, r.float32()) })
	case kindComplex128:
		return renderList(dst, r, "[]", 2, func(dst []byte, _ int) []byte { return renderFloat(dst, r.float64()) })
	case kindString:
		return renderString(dst, r.counted())
	case kindTime:
		return renderTime(dst, r.time())
	case kindBinary:
		return s.renderBinary(dst, r)
	case kindProto:
		return renderBytes(dst, r.counted())
	case kindArray, kindStruct:
		return s.renderParts(dst, r, false)
	case kindCycle:
		return s.target.render(dst, r)
	}
	return s.renderIndirect(dst, r)
}

// renderList puts n items between a pair of brackets.
func renderList(dst []byte, r *reader, brackets string, n int, item func(dst []byte, i int) []byte) []byte {
	dst = append(dst, brackets[0])
	for i := 0; i < n && r.err == nil; i++ {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = item(dst, i)
	}
	return append(dst, brackets[1])
}

// renderParts renders an array or struct, of a value or of a key.
func (s *shape) renderParts(dst []byte, r *reader, inKey bool) []byte {
	part := func(dst []byte, s *shape) []byte {
		if inKey {
			return s.renderKey(dst, r)
		}
		return s.render(dst, r)
	}
	if s.Kind == kindArray {
		return renderList(dst, r, "[]", s.Len, func(dst []byte, _ int) []byte { return part(dst, s.Elem) })
	}
	return renderList(dst, r, "{}", len(s.Fields), func(dst []byte, i int) []byte {
		return part(append(dst, s.Fields[i].label...), s.Fields[i].Type)
	})
}

func (s *shape) renderIndirect(dst []byte, r *reader) []byte {
	n, present := r.enter(s)
	if !present {
		return append(dst, "null"...)
	}
	defer r.leave()
	switch {
	case s.Kind == kindPointer:
		return s.Elem.render(dst, r)
	case s.Kind == kindMap:
		return s.renderEntries(dst, r, n)
	case s.Elem.Kind == kindUint8:
		return renderBytes(dst, r.take(uint64(n)))
	}
	return renderList(dst, r, "[]", n, func(dst []byte, _ int) []byte { return s.Elem.render(dst, r) })
}

// renderEntries makes an object if the keys are strings or integers, and else a list of pairs.
func (s *shape) renderEntries(dst []byte, r *reader, n int) []byte {
	brackets, before, between, after := "[]", "[", ",", "]"
	switch {
	case s.Key.Kind == kindString:
		brackets, before, between, after = "{}", "", ":", ""
	case s.Key.Kind.integer():
		brackets, before, between, after = "{}", `"`, `":`, ""
	}
	return renderList(dst, r, brackets, n, func(dst []byte, _ int) []byte {
		dst = s.Key.render(append(dst, before...), r)
		dst = s.Elem.render(append(dst, between...), r)
		return append(dst, after...)
	})
}

func (s *shape) renderBinary(dst []byte, r *reader) []byte {
	data, present := r.optional()
	f, known := standardFormats[s.Name]
	if !known {
		if !present {
			return append(dst, "null"...)
		}
		return renderBytes(dst, data)
	}
	p := reflect.New(f.typ).UnsafePointer()
	if present {
		if err := f.read(p, data); err != nil {
			r.fail(fmt.Errorf("unmarshal %s: %w", s.Name, err))
			return dst
		}
	}
	return renderString(dst, f.text(p))
}

// asciiEscapes holds what package json writes for each ASCII character, or nothing if that is the character itself. HTML is not escaped.
var asciiEscapes = func() (escapes [utf8.RuneSelf]string) {
	for c := range ' ' {
		quoted, _ := json.Marshal(string(c)) // A string always marshals.
		escapes[c] = string(quoted[1 : len(quoted)-1])
	}
	escapes['"'], escapes['\\'] = `\"`, `\\`
	return escapes
}()

// renderString appends the bytes of package json, with HTML left as it is.
func renderString[S string | []byte](dst []byte, s S) []byte {
	dst = append(dst, '"')
	copied := 0
	for i := 0; i < len(s); {
		c := s[i]
		if c >= ' ' && c < utf8.RuneSelf && c != '"' && c != '\\' {
			i++
			continue
		}
		var escape string
		r, size := utf8.DecodeRuneInString(string(s[i:min(i+utf8.UTFMax, len(s))]))
		switch {
		case r < utf8.RuneSelf:
			escape = asciiEscapes[r]
		case size == 1:
			escape = `\ufffd`
		case r == '\u2028' || r == '\u2029':
			escape = fmt.Sprintf(`\u%x`, r)
		}
		if escape != "" {
			dst, copied = append(append(dst, s[copied:i]...), escape...), i+size
		}
		i += size
	}
	return append(append(dst, s[copied:]...), '"')
}

func renderBytes(dst, data []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), data), '"')
}

func renderFloat[F float32 | float64](dst []byte, f F) []byte {
	if wide := float64(f); math.IsNaN(wide) || math.IsInf(wide, 0) {
		return renderString(dst, fmt.Sprint(f))
	}
	// Well outside this range, package json writes an exponent.
	if size := math.Abs(float64(f)); size == 0 || 1e-5 < size && size < 1e20 {
		return strconv.AppendFloat(dst, float64(f), 'f', -1, 8*int(unsafe.Sizeof(f)))
	}
	number, _ := json.Marshal(f) // A finite number always marshals.
	return append(dst, number...)
}

func renderTime(dst []byte, t time.Time) []byte {
	if _, offset := t.Zone(); offset%60 != 0 {
		t = t.UTC() // RFC 3339 would drop the seconds, and so name another instant.
	}
	return append(t.AppendFormat(append(dst, '"'), time.RFC3339Nano), '"')
}
