package codec

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"
	"unsafe"
)

// AppendJSON appends the stored value that fills src as JSON, for people and programs to read. On error it
// returns dst as it was.
//
// The JSON is that of package json, with these differences:
//
//   - Fields have their Go names, and unexported ones are included.
//   - Protobuf messages are protobuf JSON, or base64 in a schema of the first release.
//   - A type with a [textForm] is its text, and an enumeration is its name. Any other type that marshals
//     itself is base64.
//   - NaN, infinities and math/big numbers are strings, and complex numbers are pairs.
//   - A map whose keys are neither strings nor integers is a list of pairs.
//   - A byte that is not UTF-8 is an escape from \udc80 to \udcff.
func (s *Schema) AppendJSON(dst, src []byte) ([]byte, error) { return s.appendJSON(dst, src, false) }

// AppendExactJSON is [Schema.AppendJSON], and also spells out what that leaves unsaid, such as a time's zone.
// So [Schema.ParseJSON] gives back the very bytes of src.
func (s *Schema) AppendExactJSON(dst, src []byte) ([]byte, error) {
	return s.appendJSON(dst, src, true)
}

func (s *Schema) appendJSON(dst, src []byte, exact bool) ([]byte, error) {
	r := newReader(src)
	r.exact = exact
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
		return s.renderInt(dst, r.int(s.Kind))
	case kindUint8, kindUint16, kindUint32, kindUint64:
		return s.renderUint(dst, r.uint(s.Kind))
	case kindFloat32:
		return renderExactFloat(dst, r, r.float32())
	case kindFloat64:
		return renderExactFloat(dst, r, r.float64())
	case kindComplex64:
		return renderList(dst, r, "[]", 2, func(dst []byte, _ int) []byte { return renderExactFloat(dst, r, r.float32()) })
	case kindComplex128:
		return renderList(dst, r, "[]", 2, func(dst []byte, _ int) []byte { return renderExactFloat(dst, r, r.float64()) })
	case kindString:
		return renderString(dst, r.counted())
	case kindTime:
		return s.renderTime(dst, r)
	case kindBinary:
		return s.renderBinary(dst, r)
	case kindProto:
		return s.renderProto(dst, r)
	case kindArray, kindStruct:
		return s.renderParts(dst, r, false)
	case kindCycle:
		return s.target.render(dst, r)
	}
	return s.renderIndirect(dst, r)
}

func (s *shape) renderInt(dst []byte, i int64) []byte {
	if i < 0 {
		return strconv.AppendInt(dst, i, 10)
	}
	return s.renderUint(dst, uint64(i))
}

func (s *shape) renderUint(dst []byte, u uint64) []byte {
	if u < uint64(len(s.Names)) && s.Names[u] != "" {
		return renderString(dst, s.Names[u])
	}
	return strconv.AppendUint(dst, u, 10)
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
	if s.Text == textUUID && s.uuidSized() {
		text, _ := showUUID(r.take(uuidBytes), true) // The reader keeps the error if the bytes are too few.
		return renderString(dst, text)
	}
	if s.Kind == kindArray {
		return renderList(dst, r, "[]", s.Len, func(dst []byte, _ int) []byte { return part(dst, s.Elem) })
	}
	return renderList(dst, r, "{}", len(s.Fields), func(dst []byte, i int) []byte {
		return part(append(dst, s.Fields[i].label...), s.Fields[i].Type)
	})
}

func (s *shape) renderIndirect(dst []byte, r *reader) []byte {
	start := r.pos
	n, present := r.enter(s)
	if !present {
		return append(dst, "null"...)
	}
	defer r.leave()
	switch {
	case s.Kind == kindPointer:
		return s.renderPointed(dst, r, start)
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
	key := s.Key
	switch {
	case s.Key.Kind == kindString:
		brackets, before, between, after = "{}", "", ":", ""
	case s.Key.Kind.integer():
		brackets, before, between, after = "{}", `"`, `":`, ""
		key = &shape{Kind: key.Kind} // An enumeration's name would have quotes of its own.
	}
	return renderList(dst, r, brackets, n, func(dst []byte, _ int) []byte {
		dst = key.render(append(dst, before...), r)
		dst = s.Elem.render(append(dst, between...), r)
		return append(dst, after...)
	})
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

// renderString appends the bytes of package json, with HTML left as it is. But a byte that is not UTF-8 becomes
// a lone surrogate, which [Schema.ParseJSON] reads as that byte, and package json as U+FFFD.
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
			escape = fmt.Sprintf(`\u%x`, byteEscapes+int(c))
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

// nanPrefix comes before the bits, in hexadecimal, of a NaN that is not that of [math.NaN].
const nanPrefix = "NaN:"

func renderExactFloat[F float32 | float64](dst []byte, r *reader, f F) []byte {
	if !r.exact || !math.IsNaN(float64(f)) {
		return renderFloat(dst, f)
	}
	bits, usual := math.Float64bits(float64(f)), math.Float64bits(math.NaN())
	if narrow, ok := any(f).(float32); ok {
		bits, usual = uint64(math.Float32bits(narrow)), uint64(math.Float32bits(float32(math.NaN())))
	}
	if bits == usual {
		return renderFloat(dst, f)
	}
	return renderString(dst, nanPrefix+strconv.FormatUint(bits, 16))
}
