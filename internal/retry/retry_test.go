package retry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirstream/weir/internal/trouble"
)

func TestTroublesLastUntilSuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var troubles Troubles
		var seen []string
		tries := 0
		err := Do(t.Context(), &troubles, Call{Action: "upload"}, func(context.Context) error {
			seen = append(seen, trouble.Sentences(troubles.List())...)
			tries++
			if tries < 3 {
				return fmt.Errorf("failure %d", tries)
			}
			return nil
		})
		if want := []string{"upload: failure 1", "upload: failure 2"}; err != nil || !slices.Equal(seen, want) || troubles.List() != nil {
			t.Fatalf("got %v after %q, leaving %q", err, seen, troubles.List())
		}
	})
}

func TestPermanentEndsAtOnce(t *testing.T) {
	if err := Do(t.Context(), nil, Call{Action: "read"}, func(context.Context) error { return Permanent(io.EOF) }); err != io.EOF {
		t.Fatalf("got %v", err)
	}
}

func TestBackoffIsBoundedAndEndsWithTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		tries := 0
		err := Do(ctx, nil, Call{Action: "read"}, func(context.Context) error { tries++; return io.EOF })
		if least := int(time.Hour / maxDelay); !errors.Is(err, context.DeadlineExceeded) || tries < least || tries > 2*least {
			t.Fatalf("got %v after %d tries", err, tries)
		}
	})
}
