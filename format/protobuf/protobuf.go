// Package protobuf reads and writes generated protobuf messages under the .proto files of a schema registry.
//
// A message starts with the place of its type in the file, as Confluent's serializers write it.
// The writer's type must have the name of the Go type's, in any package. Fields are matched by number, as always in protobuf.
// A field is a misfit if its two types differ so that a value could change, as with an int64 that is read as an int32.
package protobuf

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/weirstream/weir/format"
	"github.com/weirstream/weir/format/schema"
)

// Format is the format of a generated message type, such as Format[*shoppb.Order]().
func Format[M proto.Message]() schema.Format[M] {
	var none M
	kind := none.ProtoReflect().Type()
	return schema.Format[M]{
		Language: schema.Protobuf,
		Own: func() (*schema.Schema, error) {
			return sourceOf(kind.Descriptor().ParentFile(), map[string]*schema.Schema{})
		},
		NewDecoder: func(writer *schema.Schema) (format.Decoder[M], error) {
			theirs, place, err := find(writer, kind.Descriptor())
			if err != nil {
				return nil, err
			}
			return newDecoder[M](kind, place), misfits(theirs, kind.Descriptor(), false).Err(reflect.TypeFor[M]())
		},
		NewEncoder: func(s *schema.Schema) (format.Encoder[M], error) {
			theirs, place, err := find(s, kind.Descriptor())
			if err != nil {
				return nil, err
			}
			prefix := appendPlace(nil, place)
			return func(dst []byte, message *M) ([]byte, error) {
				if !(*message).ProtoReflect().IsValid() {
					return nil, errors.New("the message is nil")
				}
				return proto.MarshalOptions{Deterministic: true}.MarshalAppend(append(dst, prefix...), *message)
			}, misfits(kind.Descriptor(), theirs, true).Err(reflect.TypeFor[M]())
		},
	}
}

// appendPlace appends the length of a place, and its indexes. The file's first type is also written as a lone zero.
func appendPlace(dst []byte, place []int) []byte {
	if len(place) == 1 && place[0] == 0 {
		return append(dst, 0)
	}
	dst = binary.AppendVarint(dst, int64(len(place)))
	for _, index := range place {
		dst = binary.AppendVarint(dst, int64(index))
	}
	return dst
}

func newDecoder[M proto.Message](kind protoreflect.MessageType, place []int) format.Decoder[M] {
	prefix := appendPlace(nil, place)
	return func(message []byte, record *M) error {
		body, ok := bytes.CutPrefix(message, prefix)
		if !ok && len(prefix) == 1 {
			body, ok = bytes.CutPrefix(message, []byte{2, 0}) // Some writers spell the first place in full.
		}
		if !ok {
			return fmt.Errorf("it holds another of the schema's types than %s", kind.Descriptor().Name())
		}
		*record = kind.New().Interface().(M)
		return proto.Unmarshal(body, *record)
	}
}
