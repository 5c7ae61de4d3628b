// Package stateread has what all sides of a read of keyed state share: its limits, the state that a name stands
// for, the streams that carry reads, and the ways from an answer's bytes to JSON and to Go values.
package stateread

import (
	"fmt"
	"math"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/internal/plan"
)

const (
	// MaxKeys limits the keys of one request.
	MaxKeys = 1000
	// MaxRequestBytes limits a request to the port for reads.
	MaxRequestBytes = 256 << 10
	// MaxAnswerBytes limits the sum of [Weight] over the entries of one answer.
	MaxAnswerBytes = 1 << 20
)

// Path is where a JobManager's port for reads takes one by POST, and opens a [Wire] by GET. It has the job's name in place of {job}.
const Path = "/v1/jobs/{job}/state"

// ErrRequestTooLarge refuses a request of more than [MaxRequestBytes].
var ErrRequestTooLarge = status.Errorf(codes.OutOfRange, "the request is over the limit of %d KiB: ask for fewer keys", MaxRequestBytes>>10)

// ErrTooLarge refuses an answer of more than [MaxAnswerBytes].
var ErrTooLarge = status.Errorf(codes.OutOfRange,
	"the answer is over the limit of %d KiB: ask for fewer keys, or read a checkpoint with `weir state get`", MaxAnswerBytes>>10)

// NewEntry returns an entry that has its own copy of the bytes. It never expires if expires is math.MaxInt64.
func NewEntry(mapKey, value []byte, expires int64) *weirpb.KeyState_Entry {
	both := append(append(make([]byte, 0, len(mapKey)+len(value)), mapKey...), value...)
	e := &weirpb.KeyState_Entry{MapKey: both[:len(mapKey):len(mapKey)], Value: both[len(mapKey):]}
	if expires != math.MaxInt64 {
		e.ExpiresMicros = new(expires)
	}
	return e
}

// Weight is what an entry counts toward [MaxAnswerBytes]. Even the shortest takes time and memory.
func Weight(mapKey, value []byte) int { return len(mapKey) + len(value) + 16 }

// A Target is a state that can be read.
type Target struct {
	Operator, State string
	Types           *weirpb.StateTypes

	key, mapKey, value *codec.Schema
}

// Find returns the value, list or map of a plan that has the name "operator/state".
func Find(p *plan.Plan, name string) (*Target, error) {
	var readable []string
	for _, o := range p.Operators {
		for _, s := range o.States {
			if s.Kind != weirpb.State_VALUE && s.Kind != weirpb.State_LIST && s.Kind != weirpb.State_MAP {
				continue
			}
			if plan.StateName(o.Id, s.Name) == name {
				return newTarget(o, s)
			}
			readable = append(readable, plan.StateName(o.Id, s.Name))
		}
	}
	return nil, status.Errorf(codes.NotFound, "no keyed value, list or map is named %.200q; the job has %q", name, readable)
}

func newTarget(o *plan.Operator, s *weirpb.State) (t *Target, err error) {
	t = &Target{Operator: o.Id, State: s.Name}
	t.key, err = codec.ParseSchema(o.KeySchema)
	if err == nil {
		t.value, err = codec.ParseSchema(s.ValueSchema)
	}
	if err == nil && s.Kind == weirpb.State_MAP {
		t.mapKey, err = codec.ParseSchema(s.MapKeySchema)
	}
	if err != nil {
		return nil, status.Errorf(codes.FailedPrecondition, "state %s: %v", plan.StateName(o.Id, s.Name), err)
	}
	// The value's schema is written anew, without the descriptors that only JSON needs.
	t.Types = &weirpb.StateTypes{Kind: s.Kind, KeySchema: o.KeySchema, MapKeySchema: s.MapKeySchema, ValueSchema: t.value.String()}
	return t, nil
}

// EncodeKeys returns the keys of a request in their stored encoding.
func (t *Target) EncodeKeys(request *weirpb.ReadStateRequest) (keys [][]byte, err error) {
	if request.Form == weirpb.ReadStateRequest_STORED {
		return request.Keys, nil
	}
	keys = make([][]byte, len(request.Keys))
	for i, text := range request.Keys {
		if request.Form == weirpb.ReadStateRequest_TYPED {
			keys[i], err = t.key.ParseKey(string(text))
		} else {
			keys[i], err = t.key.ParseKeyJSON(nil, text)
		}
		if err != nil {
			return nil, status.Errorf(codes.InvalidArgument, "key %d of state %s: %v", i+1, request.State, err)
		}
	}
	return keys, nil
}

// ToJSON turns the bytes of what a key holds into JSON, in place, and adds the key.
func (t *Target) ToJSON(key []byte, keyState *weirpb.KeyState) (err error) {
	keyState.Key, err = t.key.AppendKeyJSON(nil, key)
	for _, e := range keyState.Entries {
		if err == nil && t.mapKey != nil {
			e.MapKey, err = t.mapKey.AppendKeyJSON(nil, e.MapKey)
		}
		if err == nil {
			e.Value, err = t.value.AppendJSON(nil, e.Value)
		}
	}
	if err != nil {
		return fmt.Errorf("state %s: %w", plan.StateName(t.Operator, t.State), err)
	}
	return nil
}
