package avro_test

import (
	"encoding/binary"
	"strings"
	"testing"
)

type twoTexts struct{ A, B string }

func (r twoTexts) message() (message []byte) {
	for _, text := range []string{r.A, r.B} {
		message = append(binary.AppendVarint(message, int64(len(text))), text...)
	}
	return message
}

// The lengths lie on both sides of each limit of the quick ways to check and to copy a text.
func TestTextIsCheckedAtEveryPlace(t *testing.T) {
	text := record(typed("A", `"string"`), typed("B", `"string"`))
	decode, encode := decoderOf[twoTexts](text), encoderOf[twoTexts](text)
	for _, before := range []string{"", "ten bytes.", strings.Repeat("é", 20), strings.Repeat("a", 200), strings.Repeat("a", 300)} {
		for length := range 70 {
			for at := range length + 1 {
				around := func(middle string) twoTexts {
					return twoTexts{before, strings.Repeat("x", at) + middle + strings.Repeat("y", length-at)}
				}
				for _, good := range []twoTexts{around(""), around("€")} {
					var got twoTexts
					if err := decode(good.message(), &got); err != nil || got != good {
						t.Fatalf("read %q as %q: %v", good, got, err)
					}
					if message, err := encode(nil, &good); err != nil || string(message) != string(good.message()) {
						t.Fatalf("wrote %q as %q: %v", good, message, err)
					}
				}
				bad := around("\x80")
				_, err := encode(nil, &bad)
				says(t, err, `"B"`, "not UTF-8")
				says(t, decode(bad.message(), new(twoTexts)), `"B"`, "not UTF-8")
			}
		}
	}
}

func TestTextsOutliveTheirMessage(t *testing.T) {
	decode := decoderOf[twoTexts](record(typed("A", `"string"`), typed("B", `"string"`)))
	want := []twoTexts{{"one", "two"}, {"six", "ten"}, {strings.Repeat("long", 100), "end"}, {"", "last"}}
	got, buffer := make([]twoTexts, len(want)), make([]byte, 1024)
	for i := range want {
		if err := decode(append(buffer[:0], want[i].message()...), &got[i]); err != nil {
			t.Fatal(err)
		}
	}
	clear(buffer)
	for i := range want {
		if got[i] != want[i] {
			t.Errorf("got %q, want %q", got[i], want[i])
		}
	}
}
