package main

import "testing"

func TestAParallelismIsANumberOrARange(t *testing.T) {
	flag := parallelism{new(uint32), new(uint32)}
	for _, text := range []string{"2..16", "4", "3..3"} {
		if err := flag.Set(text); err != nil || flag.String() != text {
			t.Errorf("%q became %q: %v", text, flag, err)
		}
	}
	for _, text := range []string{"", "0", "0..4", "16..2", "2..", "..4", "2...4", "2..4..8", "2-4", "-1..2", "1..99999999999"} {
		if flag.Set(text) == nil {
			t.Errorf("%q was taken for %q", text, flag)
		}
	}
}
