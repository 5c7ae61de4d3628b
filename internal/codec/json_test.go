package codec

import (
	"bytes"
	"encoding/json"
	"math"
	"regexp"
	"testing"
)

func FuzzRenderedScalarsAreThoseOfPackageJSON(f *testing.F) {
	f.Add("a\"\\<é\u2028\u2029\xff\ufffd\b\x00\x7f😀\xf0\x9f", 0.1)
	for _, x := range []float64{0, math.Copysign(0, -1), 1e-7, 1e-6, 1e-5, 1e20, 1e21} {
		f.Add("", x)
	}
	f.Fuzz(func(t *testing.T, s string, x float64) {
		for value, got := range map[any][]byte{s: renderString(nil, []byte(s)), x: renderFloat(nil, x), float32(x): renderFloat(nil, float32(x))} {
			got = withoutByteEscapes(got)
			var want bytes.Buffer
			encoder := json.NewEncoder(&want)
			encoder.SetEscapeHTML(false)
			if encoder.Encode(value) == nil && string(got)+"\n" != want.String() {
				t.Fatalf("got %s, want %s", got, &want)
			}
		}
	})
}

var escapes = regexp.MustCompile(`\\(udc[89a-f][0-9a-f]|.)`)

// withoutByteEscapes writes each byte that is not UTF-8 as package json does.
func withoutByteEscapes(text []byte) []byte {
	return escapes.ReplaceAllFunc(text, func(escape []byte) []byte {
		if len(escape) == 2 {
			return escape
		}
		return []byte(`\ufffd`)
	})
}
