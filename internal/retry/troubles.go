package retry

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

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
	calls map[*Call]listed
}

// listed is a call's latest error, and the time of its first.
type listed struct {
	error string
	since time.Time
}

// listedPerCall limits the troubles of equal calls, since a MapAsync may make thousands at once.
const listedPerCall = 5

// List returns what is being retried now, and why, sorted and without repeats. Of many equal calls it has the oldest.
func (t *Troubles) List() (troubles []*weirpb.Trouble) {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	errorsOf := map[Call][]string{}
	for _, call := range slices.SortedFunc(maps.Keys(t.calls), func(a, b *Call) int { return t.calls[a].since.Compare(t.calls[b].since) }) {
		if l, others := t.calls[call], errorsOf[*call]; len(others) < listedPerCall && !slices.Contains(others, l.error) {
			described := call.describe()
			described.Error, described.Age = l.error, durationpb.New(time.Since(l.since))
			errorsOf[*call], troubles = append(others, l.error), append(troubles, described)
		}
	}
	slices.SortFunc(troubles, func(a, b *weirpb.Trouble) int {
		return cmp.Or(cmp.Compare(trouble.Sentence(a), trouble.Sentence(b)), cmp.Compare(a.Kind, b.Kind))
	})
	return troubles
}

// After lists a call that has not failed, but is still under way after d. Call end when it has returned.
func (t *Troubles) After(d time.Duration, call Call, why func() error) (end func()) {
	shown := make(chan struct{})
	timer := time.AfterFunc(d, func() {
		defer close(shown)
		t.set(&call, why())
	})
	return func() {
		if !timer.Stop() {
			<-shown
			t.clear(&call)
		}
	}
}

// maxErrorRunes limits a listed error, which may quote a whole record or reply, and goes out with every report.
const maxErrorRunes = 4 << 10

// set records the latest error of a call.
func (t *Troubles) set(call *Call, err error) {
	if t == nil {
		return
	}
	latest := listed{validText(fmt.Sprintf("%.*s", maxErrorRunes, err.Error())), time.Now()}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.calls == nil {
		t.calls = make(map[*Call]listed)
	}
	if earlier, ok := t.calls[call]; ok {
		latest.since = earlier.since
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
