package retry

import (
	"errors"
	"strings"
	"testing"
)

func TestALongErrorIsListedInPart(t *testing.T) {
	var troubles Troubles
	troubles.set(&Call{Action: "call"}, errors.New(strings.Repeat("x", 1<<20)))
	if size := len(troubles.List()[0].Error); size != maxErrorRunes {
		t.Errorf("the listed error has %d bytes", size)
	}
}
