package stateread

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/internal/plan"
)

// A Decoder makes an R of what a state holds for a key of type K. It checks its types against each answer's, by
// the rules of a restore, since an upgrade may change those at any time. It is safe for concurrent use.
type Decoder[K comparable, R any] struct {
	Key *codec.Key[K]

	kind    weirpb.State_Kind
	bind    func(*weirpb.StateTypes) (decodeFunc[R], error)
	checked atomic.Pointer[binding[R]]
}

type decodeFunc[R any] func([]*weirpb.KeyState_Entry) (R, error)

// A binding is the way to decode entries of the types that were last seen.
type binding[R any] struct {
	types  *weirpb.StateTypes
	decode decodeFunc[R]
}

// Value returns the decoder of a value state. With dropFields, V may lack fields that are stored.
func Value[K comparable, V any](dropFields bool) (*Decoder[K, V], error) {
	return newDecoder[K](weirpb.State_VALUE, nil, dropFields, func(_ V, _ []byte, v V) (V, error) { return v, nil })
}

// List is [Value] for a list state.
func List[K comparable, V any](dropFields bool) (*Decoder[K, []V], error) {
	return newDecoder[K](weirpb.State_LIST, nil, dropFields, func(list []V, _ []byte, v V) ([]V, error) { return append(list, v), nil })
}

// Map is [Value] for a map state.
func Map[K, MK comparable, V any](dropFields bool) (*Decoder[K, map[MK]V], error) {
	mapKey, err := codec.KeyFor[MK]()
	if err != nil {
		return nil, err
	}
	return newDecoder[K](weirpb.State_MAP, mapKey.Schema(), dropFields, func(m map[MK]V, encoded []byte, v V) (map[MK]V, error) {
		if m == nil {
			m = map[MK]V{}
		}
		k, err := mapKey.Decode(encoded)
		m[k] = v
		return m, err
	})
}

// newDecoder returns a decoder that starts with the zero R, and adds each entry to it.
func newDecoder[K comparable, V, R any](kind weirpb.State_Kind, mapKey *codec.Schema, dropFields bool, add func(to R, mapKey []byte, v V) (R, error)) (*Decoder[K, R], error) {
	key, keyErr := codec.KeyFor[K]()
	value, valueErr := codec.For[V]()
	if err := errors.Join(keyErr, valueErr); err != nil {
		return nil, err
	}
	bind := func(types *weirpb.StateTypes) (decodeFunc[R], error) {
		if err := errors.Join(checkKey("key", types.KeySchema, key.Schema()), checkKey("map key", types.MapKeySchema, mapKey)); err != nil {
			return nil, err
		}
		decode, err := valueDecoder(value, types.ValueSchema, dropFields)
		return func(entries []*weirpb.KeyState_Entry) (result R, err error) {
			for _, e := range entries {
				v, err := decode(e.Value)
				if err == nil {
					result, err = add(result, e.MapKey, v)
				}
				if err != nil {
					return result, err
				}
			}
			return result, nil
		}, err
	}
	return &Decoder[K, R]{Key: key, kind: kind, bind: bind}, nil
}

func checkKey(what, stored string, mine *codec.Schema) error {
	if mine == nil {
		return nil
	}
	theirs, err := codec.ParseSchema(stored)
	if err == nil && !codec.SameKey(theirs, mine) {
		err = fmt.Errorf("its %s is %s, and not %s", what, theirs.Describe(), mine.Describe())
	}
	return err
}

func valueDecoder[V any](c *codec.Codec[V], stored string, dropFields bool) (func([]byte) (V, error), error) {
	conversion, err := c.ConversionFrom(stored)
	if err != nil {
		return nil, fmt.Errorf("the reader's type does not fit: %w", err)
	}
	if lost := conversion.Removed(); len(lost) > 0 && !dropFields {
		return nil, fmt.Errorf("the reader's type lacks the stored fields %s; add them", strings.Join(lost, ", "))
	}
	return c.DecoderFrom(stored)
}

// For returns the function that decodes entries of the given types, or says why they do not fit.
func (d *Decoder[K, R]) For(types *weirpb.StateTypes) (func([]*weirpb.KeyState_Entry) (R, error), error) {
	if b := d.checked.Load(); b != nil && proto.Equal(b.types, types) {
		return b.decode, nil
	}
	if types.GetKind() != d.kind {
		return nil, fmt.Errorf("it is a %s, and not a %s", plan.KindName(types.GetKind()), plan.KindName(d.kind))
	}
	decode, err := d.bind(types)
	if err != nil {
		return nil, err
	}
	d.checked.Store(&binding[R]{types, decode})
	return decode, nil
}
