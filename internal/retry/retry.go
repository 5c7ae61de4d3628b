// Package retry repeats a call until it succeeds, and keeps a list of what is
// being repeated so that a stalled job can say why.
package retry

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

const (
	firstDelay = 50 * time.Millisecond
	maxDelay   = 5 * time.Second
)

// Do calls try until it succeeds, ctx ends, or it returns an error marked by
// [Permanent], which Do unwraps. From the first failure until Do returns, t
// lists what with the latest error.
func Do(ctx context.Context, t *Troubles, what string, try func(ctx context.Context) error) error {
	defer t.clear(&what)
	for delay := firstDelay; ; delay = min(2*delay, maxDelay) {
		err := try(ctx)
		if err == nil {
			return nil
		}
		if p, ok := errors.AsType[permanent](err); ok {
			return p.error
		}
		if ctx.Err() == nil {
			t.set(&what, err)
		}
		if ended := Sleep(ctx, delay/2+rand.N(delay/2)); ended != nil {
			return fmt.Errorf("%s: %w (last try: %s)", what, ended, err.Error())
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

// Troubles lists the calls that are being retried. It is safe for concurrent
// use. The zero value is ready, and a nil one records nothing.
type Troubles struct {
	mu    sync.Mutex
	calls map[*string]string
}

// List returns what is being retried now, and why, sorted and without repeats.
func (t *Troubles) List() []string {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Compact(slices.Sorted(maps.Values(t.calls)))
}

// set records the latest error of a call, which the address of its description identifies.
func (t *Troubles) set(what *string, err error) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.calls == nil {
		t.calls = make(map[*string]string)
	}
	t.calls[what] = *what + ": " + err.Error()
}

func (t *Troubles) clear(what *string) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.calls, what)
}
