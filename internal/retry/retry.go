// Package retry repeats a call until it succeeds, and keeps a list of what is
// being repeated so that a stalled job can say why. Each entry of that list is
// a trouble: a failed call with its latest error. See package trouble.
package retry

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/weirstream/weir/internal/trouble"
)

const (
	firstDelay = 50 * time.Millisecond
	maxDelay   = 5 * time.Second
)

// Do calls try until it succeeds, ctx ends, or it returns an error marked by
// [Permanent], which Do unwraps. From the first failure until Do returns,
// troubles lists the call with its latest error.
func Do(ctx context.Context, troubles *Troubles, call Call, try func(ctx context.Context) error) error {
	defer troubles.clear(&call)
	for delay := firstDelay; ; delay = min(2*delay, maxDelay) {
		err := try(ctx)
		if err == nil {
			return nil
		}
		if p, ok := errors.AsType[permanent](err); ok {
			return p.error
		}
		if ctx.Err() == nil {
			troubles.set(&call, err)
		}
		if ended := Sleep(ctx, delay/2+rand.N(delay/2)); ended != nil {
			return fmt.Errorf("%s: %w (last try: %s)", trouble.Sentence(call.describe()), ended, err.Error())
		}
	}
}

// Sleep waits for d, or returns ctx's error if that ends first. It returns nil at once if d is not above zero.
func Sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Permanent marks an error that another try cannot mend. It leaves nil alone.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanent{err}
}

type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }
