package main

import (
	"errors"
	"fmt"
	"strings"
)

// parallelism is a flag such as 4, or a range such as 2..16. For a plain number, most becomes zero.
type parallelism struct{ least, most *uint32 }

func (parallelism) Type() string { return "N|MIN..MAX" }

func (p parallelism) String() string {
	switch {
	case p.least == nil || *p.least == 0:
		return ""
	case *p.most == 0:
		return fmt.Sprint(*p.least)
	}
	return fmt.Sprintf("%d..%d", *p.least, *p.most)
}

func (p parallelism) Set(text string) error {
	var least, most count
	from, to, isRange := strings.Cut(text, "..")
	if least.Set(from) != nil || isRange && (most.Set(to) != nil || most < least) {
		return errors.New("want a whole number, 1 or more, or a rising range such as 2..16")
	}
	*p.least, *p.most = uint32(least), uint32(most)
	return nil
}
