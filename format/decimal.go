package format

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"reflect"
	"strconv"
	"unsafe"
)

var (
	errNotWhole = errors.New("is not a whole number")
	errTooLarge = errors.New("is too large")
)

func isDigit(c byte) bool { return c-'0' < 10 }

// digitsEnd returns where the digits that start at i end.
func digitsEnd(s string, i int) int {
	for i < len(s) && isDigit(s[i]) {
		i++
	}
	return i
}

// decimal is the exact value of a number, as far as an integer or a time can hold it.
type decimal struct {
	negative bool
	whole    uint64
	// billionths is the fraction, and finer says that it has digits past those.
	billionths uint64
	finer      bool
}

// parseDecimal takes a number in Go's spelling: a minus, digits, a point, digits and an exponent, where present.
func parseDecimal(number string) (d decimal, err error) {
	if number[0] == '-' {
		d.negative, number = true, number[1:]
	}
	point := digitsEnd(number, 0)
	end := point
	if end < len(number) && number[end] == '.' {
		end = digitsEnd(number, end+1)
	}
	if end < len(number) {
		exponent, _ := strconv.ParseInt(number[end+1:], 10, 31) // Out of range, it gives the nearest limit.
		point += int(exponent)
	}
	// From here on, point counts the digits that are left before the decimal point.
	for i := 0; i < end || point > 0 && d.whole != 0; i++ {
		var digit uint64
		if i < end {
			if number[i] == '.' {
				continue
			}
			digit = uint64(number[i] - '0')
		}
		switch {
		case point > 0 && d.whole >= math.MaxUint64/10 && d.whole > (math.MaxUint64-digit)/10:
			return d, errTooLarge
		case point > 0:
			d.whole = d.whole*10 + digit
		case point > -9:
			d.billionths += digit * powersOfTen[8+point]
		case digit != 0:
			d.finer = true
		}
		point--
	}
	return d, nil
}

// numberType stores numbers in the variables of one integer or float type.
type numberType struct {
	size uintptr
	// An integer's magnitude is at most above, or below if it is negative.
	above, below uint64
	errRange     error
}

func numberTypeOf(t reflect.Type) numberType {
	n := numberType{size: t.Size(), above: math.MaxUint64 >> (64 - t.Bits()), errRange: fmt.Errorf("does not fit in %v", t)}
	if reflect.Zero(t).CanInt() {
		n.above >>= 1
		n.below = n.above + 1
	}
	return n
}

func isInteger(t reflect.Type) bool { return reflect.Int <= t.Kind() && t.Kind() <= reflect.Uintptr }
func isFloat(t reflect.Type) bool   { return t.Kind() == reflect.Float32 || t.Kind() == reflect.Float64 }

// storeBits stores an integer that is known to fit.
func (n *numberType) storeBits(p unsafe.Pointer, value uint64) {
	switch n.size {
	case 8:
		*(*uint64)(p) = value
	case 4:
		*(*uint32)(p) = uint32(value)
	case 2:
		*(*uint16)(p) = uint16(value)
	default:
		*(*uint8)(p) = uint8(value)
	}
}

// storeInteger takes any number in Go's spelling whose value is whole, such as 1.0 or 1e3.
func (n *numberType) storeInteger(p unsafe.Pointer, number string) error {
	d, err := parseDecimal(number)
	switch {
	case err != nil || !d.negative && d.whole > n.above || d.negative && d.whole > n.below:
		return n.errRange
	case d.billionths != 0 || d.finer:
		return errNotWhole
	case d.negative:
		d.whole = -d.whole
	}
	n.storeBits(p, d.whole)
	return nil
}

// storeFloat takes a number in Go's spelling.
func (n *numberType) storeFloat(p unsafe.Pointer, number string) error {
	f, err := strconv.ParseFloat(number, int(n.size*8))
	if err != nil {
		return n.errRange
	}
	if n.size == 8 {
		*(*float64)(p) = f
	} else {
		*(*float32)(p) = float32(f)
	}
	return nil
}

// shortNumber is the common kind of number: a minus, up to 19 digits after any "0.", and perhaps a point between two of them.
type shortNumber struct {
	digits uint64
	// decimals counts the digits after the point.
	decimals int
	negative bool
}

// readShortNumber reads the number that starts at i, and returns its end. The
// end is failed if there is no short number. What follows it is not looked at.
func readShortNumber(s string, i int) (n shortNumber, end int) {
	if i < len(s) && s[i] == '-' {
		n.negative = true
		i++
	}
	start := i
	for ; i < len(s) && isDigit(s[i]); i++ {
		n.digits = n.digits*10 + uint64(s[i]-'0')
	}
	count := i - start
	if count > 0 && i+1 < len(s) && s[i] == '.' && isDigit(s[i+1]) {
		for i++; i < len(s) && isDigit(s[i]); i++ {
			n.digits = n.digits*10 + uint64(s[i]-'0')
		}
		n.decimals = i - start - count - 1
	}
	if count == 0 || count+n.decimals > 19 && (count > 1 || s[start] != '0' || n.decimals > 19) {
		return n, failed
	}
	return n, i
}

// failed stands for an index where the text is not as it must be.
const failed = -1

// storeShortInteger reports false if the number is not whole or does not fit.
func (n *numberType) storeShortInteger(p unsafe.Pointer, number shortNumber) bool {
	for ; number.decimals > 0; number.decimals-- {
		if number.digits%10 != 0 {
			return false
		}
		number.digits /= 10
	}
	limit, value := n.above, number.digits
	if number.negative {
		limit, value = n.below, -value
	}
	if number.digits > limit {
		return false
	}
	n.storeBits(p, value)
	return true
}

// storeShortFloat rounds as package strconv does.
func (n *numberType) storeShortFloat(p unsafe.Pointer, number shortNumber) {
	var f float64
	switch {
	case n.size == 8 && number.digits < 1<<53:
		// The digits and the power of ten are both exact floats, so the division is the only rounding.
		f = float64(int64(number.digits)) / float64(powersOfTen[number.decimals])
	case number.digits == 0:
	case n.size == 8:
		quotient, scale := number.divided()
		f = float64(quotient) * scale
	default:
		quotient, scale := number.divided()
		f = float64(float32(quotient)) * scale
	}
	if number.negative {
		f = -f
	}
	if n.size == 8 {
		*(*float64)(p) = f
	} else {
		*(*float32)(p) = float32(f)
	}
}

// divided returns a magnitude that is not zero as a quotient of at least 62 bits, times a power of two.
// The quotient is odd if the division left a remainder, so it rounds to a float as the exact value would.
func (n shortNumber) divided() (quotient int64, scale float64) {
	divisor := powersOfTen[n.decimals]
	up, down := bits.LeadingZeros64(n.digits), bits.LeadingZeros64(divisor)
	dividend := n.digits << up
	q, remainder := bits.Div64(dividend>>2, dividend<<62, divisor<<down)
	const exponentBias, fractionBits = 1023, 52
	return int64(q | min(remainder, 1)), math.Float64frombits(uint64(exponentBias+down-up-62) << fractionBits)
}

var powersOfTen = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19}
