package describe

import (
	"math/big"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
)

type hidden struct{ value any }

type secret string

func (secret) String() string { return "***" }

func TestWholeTellsValuesApart(t *testing.T) {
	type deposit struct{}
	type withdrawal struct{}
	seen := map[string]bool{}
	for _, value := range []any{
		hidden{1}, hidden{2}, hidden{"1"}, hidden{deposit{}}, hidden{withdrawal{}}, hidden{time.Unix(1, 0)}, hidden{time.Unix(2, 0)},
		hidden{map[int][]int{1: {2}}}, big.NewInt(1), big.NewInt(2), secret("a"), secret("b"), []string{"a b"}, []string{"a", "b"},
	} {
		text := Whole(value)
		if seen[text] {
			t.Errorf("two values print as %s", text)
		}
		seen[text] = true
	}
}

func TestWholeIsTheSameForEqualValues(t *testing.T) {
	fresh, used := durationpb.New(time.Second), durationpb.New(time.Second)
	proto.Size(used)
	if a, b := Whole(hidden{fresh}), Whole(hidden{used}); a != b {
		t.Errorf("equal messages print as %s and %s", a, b)
	}
}
