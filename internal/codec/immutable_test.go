package codec

import (
	"strings"
	"testing"
)

func TestTheStringsOfAValueShareMemory(t *testing.T) {
	type texts struct{ Short, Empty, Long string }
	c, err := For[texts]()
	if err != nil {
		t.Fatal(err)
	}
	want := texts{"a", "", strings.Repeat("b", 500)}
	encoded, err := c.Append(nil, &want)
	if err != nil {
		t.Fatal(err)
	}
	for most, decode := range []func([]byte, *texts) error{c.DecodeImmutable, c.Decode} {
		var got texts
		allocations := testing.AllocsPerRun(10, func() { err = decode(encoded, &got) })
		if err != nil || got != want || int(allocations) > most {
			t.Errorf("got %q and %v in %v allocations, want at most %d", got, err, allocations, most)
		}
	}
}
