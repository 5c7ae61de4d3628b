// Package pattern describes sequences of records, for stream.Match to find among those of each key.
//
//	pattern.Begin(failed).Repeat(3, 10).Then(succeeded).Within(time.Minute)
//
// Each record that fits the first step starts a partial match. That never branches: it takes each later record
// for its next step if it can, or else for its current step, or else passes over it.
//
// Conditions must depend on their arguments alone, and must not change them.
package pattern

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const defaultLimit = 1000

// Pattern is a sequence of steps. Its methods return a changed copy.
type Pattern[T any] struct {
	steps     []step[T]
	within    time.Duration
	limit     int
	noOverlap bool
}

type step[T any] struct {
	fits      func(T) bool
	relations []func([][]T, T) bool
	// adjacent says that no other record may come before any of the step's own.
	adjacent    bool
	least, most int
	// forbidden holds the conditions of NotFollowedBy.
	forbidden []func(T) bool
}

// Begin starts a pattern with a step that takes one record.
func Begin[T any](fits func(T) bool) Pattern[T] { return Pattern[T]{limit: defaultLimit}.Then(fits) }

// Then adds a step that takes the next record that fits. Others may come in between.
func (p Pattern[T]) Then(fits func(T) bool) Pattern[T] {
	p.steps = append(slices.Clip(p.steps), step[T]{fits: fits, least: 1, most: 1})
	return p
}

// Next adds a step that takes the key's very next record, and ends the partial match if that does not fit.
// If the step repeats, its records must follow one another directly too.
func (p Pattern[T]) Next(fits func(T) bool) Pattern[T] {
	return p.Then(fits).changeLast(func(s *step[T]) { s.adjacent = true })
}

// Repeat has the last step take from least to most records. At the end of a pattern it takes as many as come in time.
func (p Pattern[T]) Repeat(least, most int) Pattern[T] {
	return p.changeLast(func(s *step[T]) { s.least, s.most = least, most })
}

// Where adds a condition to the last step, which also sees the records that each step has taken so far.
func (p Pattern[T]) Where(fits func(steps [][]T, record T) bool) Pattern[T] {
	return p.changeLast(func(s *step[T]) { s.relations = append(slices.Clip(s.relations), fits) })
}

// NotFollowedBy ends a partial match if a record that fits comes after the first record of the last step, and before that of the next.
// At the end of a pattern, the match is complete when its time has run out with no such record.
func (p Pattern[T]) NotFollowedBy(fits func(T) bool) Pattern[T] {
	return p.changeLast(func(s *step[T]) { s.forbidden = append(slices.Clip(s.forbidden), fits) })
}

// Within says how long after its first record a match may still take one. Every pattern needs it.
func (p Pattern[T]) Within(d time.Duration) Pattern[T] {
	p.within = d
	return p
}

// NoOverlap makes a match end all the key's partial matches that began by its last record.
// Without it, a record can be in many matches.
func (p Pattern[T]) NoOverlap() Pattern[T] {
	p.noOverlap = true
	return p
}

// Limit sets how many partial matches a key may have at once. The default is 1,000. Each record is tried on all of its key's.
func (p Pattern[T]) Limit(partialMatches int) Pattern[T] {
	p.limit = partialMatches
	return p
}

func (p Pattern[T]) changeLast(change func(*step[T])) Pattern[T] {
	if len(p.steps) > 0 {
		p.steps = slices.Clone(p.steps)
		change(&p.steps[len(p.steps)-1])
	}
	return p
}

// String describes all of the pattern that gives a stored partial match its meaning, except the conditions.
// Snapshots store the text, so it never changes.
func (p Pattern[T]) String() string {
	var counts []string
	for _, s := range p.steps {
		counts = append(counts, fmt.Sprintf("%d to %d", s.least, s.most))
	}
	return fmt.Sprintf("matches of %s records within %v", strings.Join(counts, ", then "), p.within)
}

func (p Pattern[T]) check() error {
	switch {
	case len(p.steps) == 0:
		return errors.New("the pattern has no step: start it with pattern.Begin")
	case p.within < time.Microsecond:
		return errors.New("the pattern would keep partial matches for ever: call Within, with a microsecond or more")
	case p.limit < 1:
		return errors.New("the pattern needs a Limit of 1 or more")
	}
	for i, s := range p.steps {
		if s.fits == nil {
			return fmt.Errorf("step %d of the pattern has no condition", i+1)
		}
		if s.least < 1 || s.most < s.least {
			return fmt.Errorf("step %d of the pattern repeats from %d to %d times: give 1 or more, and the lower bound first", i+1, s.least, s.most)
		}
	}
	return nil
}
