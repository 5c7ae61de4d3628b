package avro

import (
	"bytes"
	"errors"
	"math"
	"math/big"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"unsafe"
)

// A decimal is an integer in two's complement, and a scale that says how many of its digits follow the point.
// It gets to and from a Go type by way of its text, so that any decimal library's type will do.

// maxDecimalDigits bounds the work that one decimal can cause.
const maxDecimalDigits = 4096

func decimalReader(n *node, t reflect.Type) reader {
	raw := rawBytes(n)
	text := func(d *decoder) []byte {
		if n.logical == scaledType {
			scale := d.long()
			return d.decimalText(d.bytes(), scale)
		}
		return d.decimalText(raw(d), int64(n.scale))
	}
	switch {
	case readsText(t) && t != timeType || t.Kind() == reflect.String:
		return textReader(t, text)
	case isFloat(t) || isSigned(t) || isUnsigned(t):
		return func(d *decoder, p unsafe.Pointer) {
			if written := text(d); d.err == nil && !setNumber(valueAt(t, p), written) {
				d.failf("%.60s would lose digits in a %v: use a decimal type or a string", written, t)
			}
		}
	}
	return nil
}

// decimalText spells a decimal, with all the digits that its scale gives it. The text is good until the next call.
func (d *decoder) decimalText(unscaled []byte, scale int64) []byte {
	if len(unscaled) > maxDecimalDigits/2 || scale > maxDecimalDigits || scale < -maxDecimalDigits {
		d.failf("the decimal has more than %d digits", maxDecimalDigits)
		return nil
	}
	negative, text := len(unscaled) > 0 && unscaled[0] >= 0x80, d.scratch[:0]
	if len(unscaled) <= 8 {
		var small int64
		if negative {
			small = -1
		}
		for _, b := range unscaled {
			small = small<<8 | int64(b)
		}
		text = strconv.AppendInt(text, small, 10)
	} else {
		large := new(big.Int).SetBytes(unscaled)
		if negative {
			large.Sub(large, new(big.Int).Lsh(big.NewInt(1), uint(8*len(unscaled))))
		}
		text = large.Append(text, 10)
	}
	for ; scale < 0; scale++ {
		text = append(text, '0')
	}
	if places := int(scale); places > 0 {
		first := len(text) - len(bytes.TrimPrefix(text, []byte("-")))
		for len(text)-first <= places {
			text = slices.Insert(text, first, '0')
		}
		text = slices.Insert(text, len(text)-places, '.')
	}
	d.scratch = text
	return text
}

// setNumber stores a decimal in an integer or a float, and reports whether that prints as the same number.
func setNumber(v reflect.Value, text []byte) bool {
	if bytes.IndexByte(text, '.') >= 0 {
		text = bytes.TrimSuffix(bytes.TrimRight(text, "0"), []byte("."))
	}
	// A number that does not parse is stored as another, which the comparison finds.
	switch number := string(text); {
	case v.CanInt():
		parsed, _ := strconv.ParseInt(number, 10, v.Type().Bits())
		v.SetInt(parsed)
	case v.CanUint():
		parsed, _ := strconv.ParseUint(number, 10, v.Type().Bits())
		v.SetUint(parsed)
	default:
		parsed, _ := strconv.ParseFloat(number, v.Type().Bits())
		v.SetFloat(parsed)
	}
	return bytes.Equal(appendNumber(make([]byte, 0, 32), v), text)
}

func appendNumber(dst []byte, v reflect.Value) []byte {
	switch {
	case v.CanInt():
		return strconv.AppendInt(dst, v.Int(), 10)
	case v.CanUint():
		return strconv.AppendUint(dst, v.Uint(), 10)
	}
	return strconv.AppendFloat(dst, v.Float(), 'f', -1, v.Type().Bits())
}

func decimalWriter(n *node, t reflect.Type) writer {
	text := textOf(t)
	switch {
	case t == timeType || isBytes(t):
		return nil
	case text == nil && (isFloat(t) || isSigned(t) || isUnsigned(t)):
		text = func(e *encoder, p unsafe.Pointer) []byte {
			e.scratch = appendNumber(e.scratch[:0], valueAt(t, p))
			return e.scratch
		}
	case text == nil:
		return nil
	}
	limit, shift := powerOfTen(n.precision), new(big.Rat).SetInt(powerOfTen(n.scale))
	smallLimit := int64(math.Pow10(min(n.precision, smallDigits)))
	return func(e *encoder, dst []byte, p unsafe.Pointer) []byte {
		number := text(e, p)
		if small, ok := smallUnscaled(number, n.scale); ok && -smallLimit < small && small < smallLimit {
			var room [8]byte
			for i := range room {
				room[i] = byte(small >> (56 - 8*i))
			}
			return appendUnscaled(dst, n, room[:])
		}
		large, err := largeUnscaled(number, shift, limit)
		if err != nil {
			e.failf("%.60q %w for a %v", number, err, n)
			return dst
		}
		return appendUnscaled(dst, n, large)
	}
}

func powerOfTen(power int) *big.Int {
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(power)), nil)
}

// smallDigits is how many digits always fit in an int64.
const smallDigits = 18

// smallUnscaled returns a number times 10^scale, if it is plainly spelled and the result is a whole number of few digits.
func smallUnscaled(number []byte, scale int) (unscaled int64, ok bool) {
	unsigned, negative := bytes.CutPrefix(number, []byte("-"))
	whole, fraction, _ := bytes.Cut(unsigned, []byte("."))
	if len(whole) == 0 || len(fraction) > scale || len(whole)+scale > smallDigits {
		return 0, false
	}
	for _, digits := range [2][]byte{whole, fraction} {
		for _, digit := range digits {
			if digit-'0' > 9 {
				return 0, false
			}
			unscaled = 10*unscaled + int64(digit-'0')
		}
	}
	for range scale - len(fraction) {
		unscaled *= 10
	}
	if negative {
		return -unscaled, true
	}
	return unscaled, true
}

// decimalSpelling is what a decimal type or a [big.Rat] prints. [big.Rat.SetString] would also take other bases, and exponents that cost seconds.
var decimalSpelling = regexp.MustCompile(`^[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d{1,4})?|[1-9]\d*/[1-9]\d*)$`)

// largeUnscaled returns a number times shift in two's complement. Its error reads on from the number.
func largeUnscaled(number []byte, shift *big.Rat, limit *big.Int) ([]byte, error) {
	if len(number) > maxDecimalDigits || !decimalSpelling.Match(number) {
		return nil, errors.New("is no number")
	}
	value, _ := new(big.Rat).SetString(string(number)) // It takes all that has that spelling.
	value.Mul(value, shift)
	unscaled := value.Num()
	switch {
	case !value.IsInt():
		return nil, errors.New("has too many digits after the point")
	case unscaled.CmpAbs(limit) >= 0:
		return nil, errors.New("is too large")
	}
	size := unscaled.BitLen()/8 + 1
	if unscaled.Sign() < 0 {
		unscaled.Add(unscaled, new(big.Int).Lsh(big.NewInt(1), uint(8*size)))
	}
	return unscaled.FillBytes(make([]byte, size)), nil
}

// appendUnscaled appends an integer in two's complement, in as few bytes as the schema allows. A fixed has room for its precision.
func appendUnscaled(dst []byte, n *node, unscaled []byte) []byte {
	sign := byte(int8(unscaled[0]) >> 7)
	for len(unscaled) > 1 && unscaled[0] == sign && unscaled[1]>>7 == sign>>7 {
		unscaled = unscaled[1:]
	}
	if n.kind == "bytes" {
		return appendBytes(dst, unscaled)
	}
	for range n.size - len(unscaled) {
		dst = append(dst, sign)
	}
	return append(dst, unscaled...)
}
