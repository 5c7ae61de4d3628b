package plan

import (
	"slices"
	"strings"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
)

// State returns the operator's state with that name. It returns nil if there is none, or if the operator is nil.
func (o *Operator) State(name string) *weirpb.State {
	if o == nil {
		return nil
	}
	if i := slices.IndexFunc(o.GetStates(), func(s *weirpb.State) bool { return s.GetName() == name }); i >= 0 {
		return o.States[i]
	}
	return nil
}

// StateName returns "operator/state", which is how users name a state.
func StateName(operator, state string) string { return operator + "/" + state }

// InBackend reports whether states of a kind are kept by a backend, and so are saved as the entries of a KeyedSnapshot.
func InBackend(kind weirpb.State_Kind) bool { return kind < weirpb.State_OPERATOR_LIST }

// ByOperatorKey reports whether states of a kind are divided by the operator's key.
func ByOperatorKey(kind weirpb.State_Kind) bool {
	return InBackend(kind) || kind == weirpb.State_RAW_KEYED
}

// KindName spells a kind of state for users, as in "event-timer".
func KindName(kind weirpb.State_Kind) string {
	return strings.ReplaceAll(strings.ToLower(kind.String()), "_", "-")
}

// DescribeTTL spells a state's TTL for users.
func DescribeTTL(s *weirpb.State) string {
	ttl := time.Duration(s.TtlMicros) * time.Microsecond
	switch {
	case ttl == 0:
		return "none"
	case s.TtlByEventTime:
		return ttl.String() + " of event time"
	}
	return ttl.String()
}
