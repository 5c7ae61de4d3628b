package retry

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/trouble"
)

// Call says what [Do] is trying. Its fields become those of a [weirpb.Trouble].
type Call struct {
	Kind                       weirpb.Trouble_Kind
	Operator, Action, Position string
}

// Commit is a sink's call to commit the output of a checkpoint.
func Commit(checkpoint uint64) Call {
	return Call{Kind: weirpb.Trouble_COMMIT, Action: "commit", Position: fmt.Sprint("checkpoint ", checkpoint)}
}

// Read is a source's call to read a split.
func Read(split string) Call {
	return Call{Kind: weirpb.Trouble_OPERATOR, Action: "read", Position: split}
}

// describe returns the call as a trouble that has no error yet.
func (c Call) describe() *weirpb.Trouble {
	return &weirpb.Trouble{Kind: c.Kind, Operator: validText(c.Operator), Action: validText(c.Action), Position: validText(c.Position)}
}

// validText makes a user's text fit for a protobuf string.
func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// Troubles lists the calls that are being retried. It is safe for concurrent
// use. The zero value is ready, and a nil one records nothing.
type Troubles struct {
	mu sync.Mutex
	// calls is keyed by address, because several goroutines may be retrying equal calls.
	calls map[*Call]*weirpb.Trouble
}

// List returns what is being retried now, and why, sorted and without repeats. The caller must not change the troubles.
func (t *Troubles) List() []*weirpb.Trouble {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	order := func(a, b *weirpb.Trouble) int {
		return cmp.Or(cmp.Compare(trouble.Sentence(a), trouble.Sentence(b)), cmp.Compare(a.Kind, b.Kind))
	}
	return slices.CompactFunc(slices.SortedFunc(maps.Values(t.calls), order), func(a, b *weirpb.Trouble) bool { return order(a, b) == 0 })
}

// set records the latest error of a call.
func (t *Troubles) set(call *Call, err error) {
	if t == nil {
		return
	}
	latest := call.describe()
	latest.Error = validText(err.Error())
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.calls == nil {
		t.calls = make(map[*Call]*weirpb.Trouble)
	}
	t.calls[call] = latest
}

func (t *Troubles) clear(call *Call) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.calls, call)
}
