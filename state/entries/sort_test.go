package entries

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
)

func TestASorterOrdersMoreThanItHolds(t *testing.T) {
	const n = 1000
	dir := t.TempDir()
	s := NewSorter(dir, 200) // So many runs are merged on the way.
	for _, i := range rand.New(rand.NewPCG(1, 0)).Perm(n) {
		if err := s.Add(t.Context(), &Entry{Key: fmt.Appendf(nil, "prefix%04d", i), Value: fmt.Append(nil, i), Expires: int64(i)}, int64(i)); err != nil {
			t.Fatal(err)
		}
	}
	if files, _ := os.ReadDir(dir); len(files) < 2 || len(files) > 2*maxMerged {
		t.Errorf("the sorter has %d files", len(files))
	}
	var next int64
	err := s.Each(t.Context(), func(e *Entry, line int64) error {
		if string(e.Key) != fmt.Sprintf("prefix%04d", next) || string(e.Value) != fmt.Sprint(next) || e.Expires != next || line != next {
			return fmt.Errorf("got %+v from line %d in place %d", e, line, next)
		}
		next++
		return nil
	})
	if err != nil || next != n {
		t.Errorf("after %d entries: %v", next, err)
	}
}

func TestASorterNamesBothLinesOfADuplicate(t *testing.T) {
	for _, memory := range []int{1, 1 << 20} {
		s := NewSorter(t.TempDir(), memory)
		var err error
		for i, key := range []string{"a", "b", "c", "b"} {
			err = errors.Join(err, s.Add(t.Context(), &Entry{Key: []byte(key)}, int64(i+1)))
		}
		err = errors.Join(err, s.Each(t.Context(), func(*Entry, int64) error { return nil }))
		if got, _ := errors.AsType[*DuplicateError](err); got == nil || *got != (DuplicateError{2, 4}) {
			t.Errorf("with %d bytes: got %v", memory, err)
		}
	}
}
