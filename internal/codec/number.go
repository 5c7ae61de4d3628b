package codec

import (
	"fmt"
	"math"
	"slices"
	"strconv"
)

// Number returns a function that reads one number of a stored value: the one
// that a path of field names leads to, through any pointers. A nil pointer on
// the way counts as zero. It returns nil if there is no such number, or no schema.
func (s *Schema) Number(fields []string) func(src []byte) (float64, error) {
	if s == nil {
		return nil
	}
	read := s.root.number(fields, 0)
	if read == nil {
		return nil
	}
	return func(src []byte) (float64, error) {
		r := newReader(src)
		if n := read(&r); r.err == nil {
			return n, nil
		}
		return 0, fmt.Errorf("read a stored value: %w", r.err)
	}
}

func (s *shape) number(fields []string, pointers int) func(*reader) float64 {
	s = s.resolved()
	switch {
	case s.Kind == kindPointer && pointers < maxTypeDepth:
		if elem := s.Elem.number(fields, pointers+1); elem != nil {
			return func(r *reader) float64 {
				if !r.bool() {
					return 0
				}
				return elem(r)
			}
		}
	case len(fields) > 0:
		return s.numberInField(fields, pointers)
	case s.Kind.signed():
		return func(r *reader) float64 { return float64(r.int(s.Kind)) }
	case s.Kind.unsigned():
		return func(r *reader) float64 { return float64(r.uint(s.Kind)) }
	case s.Kind == kindBinary && s.textForm() == textForms[textDecimal]:
		return decimalNumber
	case s.Kind == kindFloat32:
		return func(r *reader) float64 { return float64(r.float32()) }
	case s.Kind == kindFloat64:
		return (*reader).float64
	}
	return nil
}

func (s *shape) numberInField(fields []string, pointers int) func(*reader) float64 {
	i := slices.IndexFunc(s.Fields, func(f field) bool { return f.Name == fields[0] })
	if i < 0 {
		return nil
	}
	read := s.Fields[i].Type.number(fields[1:], pointers)
	if read == nil {
		return nil
	}
	return func(r *reader) float64 {
		for _, earlier := range s.Fields[:i] {
			earlier.Type.render(nil, r)
		}
		return read(r)
	}
}

// decimalNumber returns NaN for bytes that are no decimal.
func decimalNumber(r *reader) float64 {
	data, present := r.optional()
	if !present {
		return 0
	}
	text, _ := showDecimal(data, true)
	if n, err := strconv.ParseFloat(text, 64); err == nil {
		return n
	}
	return math.NaN()
}
