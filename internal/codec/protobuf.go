package codec

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"unsafe"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// adoptProto makes s a protobuf message, unless its type has no fixed descriptor.
func (s *shape) adoptProto() bool {
	d := reflect.New(s.typ).Interface().(proto.Message).ProtoReflect().Descriptor()
	if d == nil {
		return false
	}
	s.Kind, s.Name, s.recursive = kindProto, string(d.FullName()), unbounded(d, map[protoreflect.FullName]bool{})
	s.message = d
	return true
}

// unbounded reports whether messages of type d can nest without limit.
// Entered holds the types seen, and is true for those that enclose d.
func unbounded(d protoreflect.MessageDescriptor, entered map[protoreflect.FullName]bool) bool {
	if encloses, seen := entered[d.FullName()]; seen {
		return encloses
	}
	entered[d.FullName()] = true
	for i := range d.Fields().Len() {
		if child := d.Fields().Get(i).Message(); child != nil && unbounded(child, entered) {
			return true
		}
	}
	entered[d.FullName()] = false
	return d.ExtensionRanges().Len() > 0
}

// fits reports whether m nests no more than levels deep. The protobuf encoder has no such limit.
func fits(m protoreflect.Message, levels int) bool {
	if levels == 0 {
		return false
	}
	ok := true
	visit := func(v protoreflect.Value) bool {
		if child, is := v.Interface().(protoreflect.Message); is {
			ok = fits(child, levels-1)
		}
		return ok
	}
	m.Range(func(f protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		switch {
		case f.Message() == nil:
		case f.IsMap():
			v.Map().Range(func(_ protoreflect.MapKey, v protoreflect.Value) bool { return visit(v) })
		case f.IsList():
			for i := 0; ok && i < v.List().Len(); i++ {
				visit(v.List().Get(i))
			}
		default:
			visit(v)
		}
		return ok
	})
	return ok
}

func (s *shape) messageAt(p unsafe.Pointer) proto.Message {
	return reflect.NewAt(s.typ, p).Interface().(proto.Message)
}

func (s *shape) encodeProto(dst []byte, p unsafe.Pointer) ([]byte, error) {
	m := s.messageAt(p)
	if s.recursive && !fits(m.ProtoReflect(), maxDepth) {
		return nil, errTooDeep
	}
	options := proto.MarshalOptions{Deterministic: true, AllowPartial: true}
	dst = binary.AppendUvarint(dst, uint64(options.Size(m)))
	dst, err := options.MarshalAppend(dst, m)
	if err != nil {
		return nil, fmt.Errorf("marshal %s: %w", s.Name, err)
	}
	return dst, nil
}

func (s *shape) decodeProto(r *reader, p unsafe.Pointer) {
	m := s.messageAt(p)
	if err := (proto.UnmarshalOptions{AllowPartial: true}).Unmarshal(r.counted(), m); err != nil {
		r.fail(fmt.Errorf("unmarshal %s: %w", s.Name, err))
	} else if s.recursive && !fits(m.ProtoReflect(), maxDepth) {
		r.fail(errTooDeep)
	}
}
