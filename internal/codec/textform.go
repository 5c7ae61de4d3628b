package codec

import (
	"bytes"
	"encoding"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A textForm turns the bytes of a type that marshals itself into the text that people write, and back.
//
// Whoever reads a snapshot has none of the job's code. So the job tries each of its types against the forms that
// this file knows, and its schema names the one that fits. That name changes no stored byte, and a restore ignores it.
type textForm struct {
	// what describes the text, for errors.
	what string
	// zero is the text of the type's zero value, which is stored with no bytes. It is empty if there is none.
	zero string
	// show fails on bytes that are not of this form. With exact, it prefers a spelling that gives the same bytes back.
	show  func(data []byte, exact bool) (string, error)
	parse func(text string) ([]byte, error)
}

// These are the values of shape.Text.
const (
	textDecimal  = "decimal"
	textUUID     = "uuid"
	textVerbatim = "verbatim"
	// textNone marks a type that has one of the names below, but another form.
	textNone = "none"
)

// The schemas of the first release give only a type's name.
const (
	// nameUUID is taken for a UUID, since that form shows all of any 16 bytes as they are.
	nameUUID = "UUID"
	// nameDecimal is not taken for a decimal, since another type's bytes could be read as a wrong amount. See renderGuess.
	nameDecimal = "Decimal"
)

var textForms = map[string]*textForm{
	textDecimal:  {what: `a decimal, such as "12.50"`, zero: "0", show: showDecimal, parse: parseDecimal},
	textUUID:     {what: "a UUID", zero: "00000000-0000-0000-0000-000000000000", show: showUUID, parse: parseUUID},
	textVerbatim: {what: "a string", show: showVerbatim, parse: func(text string) ([]byte, error) { return []byte(text), nil }},
}

// textSamples are what a type must read, and then store as the form does, to be taken for that form.
var textSamples = map[string][]string{
	textDecimal: {"-74110.29", "123456789012345678901.5"},
	textUUID:    {"01234567-89ab-4def-8123-456789abcdef"},
}

// textForm returns the form of a binary, or nil if its bytes are opaque.
func (s *shape) textForm() *textForm {
	if f := standardFormats[s.Name]; f != nil {
		return &f.text
	}
	if s.Text == "" && s.Name == nameUUID {
		return textForms[textUUID]
	}
	return textForms[s.Text]
}

// learnText finds out how people write the values of a compiled shape, by calling the methods of its type.
func (s *shape) learnText() {
	switch {
	case s.Kind.integer():
		s.Names = namesOf(s.typ)
	case s.uuidSized() && storesAs(s.typ, textUUID, func(p reflect.Value) ([]byte, error) { return p.Elem().Bytes(), nil }):
		s.Text = textUUID
	case s.Kind == kindBinary && standardFormats[s.Name] == nil:
		marshal := func(p reflect.Value) ([]byte, error) { return s.format.marshal(p.UnsafePointer()) }
		switch {
		case storesAs(s.typ, textDecimal, marshal):
			s.Text = textDecimal
		case storesAs(s.typ, textUUID, marshal):
			s.Text = textUUID
		case storesItsText(s.typ, marshal):
			s.Text = textVerbatim
		case s.Name == nameUUID || s.Name == nameDecimal:
			s.Text = textNone
		}
	}
}

func (s *shape) uuidSized() bool { return s.byteArray() && s.Len == uuidBytes }

// holds returns what check does, or false if it panics. A type's methods need not expect the values that they are tried on.
func holds(check func() bool) (ok bool) {
	defer func() { _ = recover() }()
	return check()
}

// fromText returns a pointer to a new t that has read text.
func fromText(t reflect.Type, text string) (p reflect.Value, ok bool) {
	p = reflect.New(t)
	reader, ok := p.Interface().(encoding.TextUnmarshaler)
	return p, ok && holds(func() bool { return reader.UnmarshalText([]byte(text)) == nil })
}

// textOf returns how the value at p writes itself, or nothing.
func textOf(p reflect.Value) (text string) {
	holds(func() bool {
		switch v := p.Interface().(type) {
		case encoding.TextMarshaler:
			if data, err := v.MarshalText(); err == nil {
				text = string(data)
			}
		case fmt.Stringer:
			text = v.String()
		}
		return true
	})
	return text
}

func marshalsTo(p reflect.Value, marshal func(reflect.Value) ([]byte, error), want []byte) bool {
	return holds(func() bool {
		got, err := marshal(p)
		return err == nil && bytes.Equal(got, want)
	})
}

func storesAs(t reflect.Type, form string, marshal func(reflect.Value) ([]byte, error)) bool {
	for _, sample := range textSamples[form] {
		want, _ := textForms[form].parse(sample) // The samples are valid.
		if p, ok := fromText(t, sample); !ok || !marshalsTo(p, marshal, want) {
			return false
		}
	}
	return true
}

// storesItsText reports whether a type's bytes are its text, for all the values of it that can be made here.
func storesItsText(t reflect.Type, marshal func(reflect.Value) ([]byte, error)) (seen bool) {
	values := []reflect.Value{reflect.New(t)}
	for _, sample := range []string{"1", "12.5", "abc"} {
		if p, ok := fromText(t, sample); ok {
			values = append(values, p)
		}
	}
	for _, p := range values {
		if text := textOf(p); text != "" {
			if !marshalsTo(p, marshal, []byte(text)) {
				return false
			}
			seen = true
		}
	}
	return seen
}

// maxNames is the first number at which an enumeration must have no name.
const maxNames = 100

// namesOf returns the names of an enumeration's values from zero on, with an empty one for each gap. It returns
// nil for any other integer type.
func namesOf(t reflect.Type) (names []string) {
	if !reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) {
		return nil
	}
	for i := range maxNames + 1 {
		p := reflect.New(t)
		p.Elem().Set(reflect.ValueOf(i).Convert(t))
		name := textOf(p)
		if first, _ := utf8.DecodeRuneInString(name); !unicode.IsLetter(first) || !utf8.ValidString(name) {
			continue
		}
		if back, ok := fromText(t, name); ok && back.Elem().Equal(p.Elem()) {
			names = append(append(names, make([]string, i-len(names))...), name)
		}
	}
	if len(names) > maxNames {
		return nil
	}
	return names
}

var errOtherForm = errors.New("the bytes are not of the type's text form")

func showVerbatim(data []byte, _ bool) (string, error) { return string(data), nil }

const uuidBytes = 16

func showUUID(data []byte, _ bool) (string, error) {
	if len(data) != uuidBytes {
		return "", errOtherForm
	}
	h := hex.EncodeToString(data)
	return h[:8] + "-" + h[8:12] + "-" + h[12:16] + "-" + h[16:20] + "-" + h[20:], nil
}

func parseUUID(text string) ([]byte, error) {
	data, _ := hex.DecodeString(strings.ReplaceAll(text, "-", ""))
	if shown, err := showUUID(data, true); err != nil || !strings.EqualFold(shown, text) {
		return nil, errOtherForm
	}
	return data, nil
}

// A decimal is stored as shopspring/decimal stores it: a power of ten in four bytes, big-endian, and then the
// digits as a gob of big.Int.
const exponentBytes = 4

// maxZeros is the most zeros that a decimal's text is padded with. A decimal that needs more gets an exponent.
const maxZeros = 100

// showDecimal keeps trailing zeros, since they are stored.
func showDecimal(data []byte, exact bool) (string, error) {
	var n big.Int
	if len(data) <= exponentBytes || n.GobDecode(data[exponentBytes:]) != nil {
		return "", errOtherForm
	}
	exponent := int(int32(binary.BigEndian.Uint32(data)))
	digits, negative := strings.CutPrefix(n.String(), "-")
	switch {
	case exponent < -maxZeros || exponent > maxZeros || exponent > 0 && exact:
		digits += "e" + strconv.Itoa(exponent)
	case exponent < 0:
		digits = strings.Repeat("0", max(0, 1-exponent-len(digits))) + digits
		digits = digits[:len(digits)+exponent] + "." + digits[len(digits)+exponent:]
	case n.Sign() != 0:
		digits += strings.Repeat("0", exponent)
	}
	if negative {
		return "-" + digits, nil
	}
	return digits, nil
}

func parseDecimal(text string) ([]byte, error) {
	number, power, hasPower := strings.Cut(strings.ToLower(text), "e")
	if !hasPower {
		power = "0"
	}
	exponent, err := strconv.ParseInt(power, 10, 32)
	whole, fraction, _ := strings.Cut(number, ".")
	exponent -= int64(len(fraction))
	n, ok := new(big.Int).SetString(whole+fraction, 10)
	if err != nil || !ok || strings.ContainsAny(fraction, "+-") || exponent != int64(int32(exponent)) {
		return nil, errOtherForm
	}
	digits, err := n.GobEncode()
	return append(binary.BigEndian.AppendUint32(nil, uint32(exponent)), digits...), err
}
