package codec

import (
	"bytes"
	"compress/flate"
	"encoding/json"
	"io"
	"maps"
	"slices"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
)

const (
	// maxPackedMessages keeps the descriptors of a job's states from filling its plan, which has a limit.
	maxPackedMessages = 12 << 10
	// maxUnpackedMessages bounds what damaged descriptors can inflate to.
	maxUnpackedMessages = 4 << 20
)

// showMessage returns a stored message as compact protobuf JSON.
func showMessage(d protoreflect.MessageDescriptor, data []byte) ([]byte, error) {
	m := dynamicpb.NewMessage(d)
	if err := (proto.UnmarshalOptions{AllowPartial: true}).Unmarshal(data, m); err != nil {
		return nil, err
	}
	text, err := protojson.MarshalOptions{AllowPartial: true}.Marshal(m)
	if err != nil {
		return nil, err
	}
	var compact bytes.Buffer // Package protojson varies its spaces on purpose.
	err = json.Compact(&compact, text)
	return compact.Bytes(), err
}

func parseMessage(d protoreflect.MessageDescriptor, text []byte) ([]byte, error) {
	m := dynamicpb.NewMessage(d)
	if err := (protojson.UnmarshalOptions{AllowPartial: true, RecursionLimit: maxDepth}).Unmarshal(text, m); err != nil {
		return nil, err
	}
	return proto.MarshalOptions{Deterministic: true, AllowPartial: true}.Marshal(m)
}

// packMessages returns a deflated FileDescriptorSet that describes the protobuf messages within root. It returns
// nil if there are none, or if they take too much room.
func packMessages(root *shape) []byte {
	files := neededFiles{}
	root.every(func(s *shape) bool {
		if s.message != nil {
			files.add(s.message)
		}
		return true
	})
	if len(files) == 0 {
		return nil
	}
	set := &descriptorpb.FileDescriptorSet{}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		set.File = append(set.File, files[path].describe())
	}
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(set)
	var packed bytes.Buffer
	w, _ := flate.NewWriter(&packed, flate.DefaultCompression) // The level is valid, and a buffer takes every write.
	_, _ = w.Write(data)
	_ = w.Close()
	if err != nil || packed.Len() > maxPackedMessages {
		return nil
	}
	return packed.Bytes()
}

// unpackMessages gives the messages within root their descriptors. Those serve only to show values, so
// descriptors that cannot be read are no error: the messages are then shown as bytes.
func unpackMessages(root *shape, packed []byte) {
	set := &descriptorpb.FileDescriptorSet{}
	data, err := io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(packed)), maxUnpackedMessages))
	if err != nil || proto.Unmarshal(data, set) != nil {
		return
	}
	files, err := protodesc.NewFiles(set)
	if err != nil {
		return
	}
	root.every(func(s *shape) bool {
		if s.Kind == kindProto {
			d, _ := files.FindDescriptorByName(protoreflect.FullName(s.Name))
			s.message, _ = d.(protoreflect.MessageDescriptor)
		}
		return true
	})
}

// neededFiles holds, by path, the parts of .proto files that some messages depend on.
type neededFiles map[string]*neededFile

type neededFile struct {
	file protoreflect.FileDescriptor
	// types has the names of the file's top-level messages and enums that are needed.
	types, imports map[string]bool
}

// add adds the top-level declaration that holds a message or enum, and all that this refers to.
func (n neededFiles) add(d protoreflect.Descriptor) {
	for d.Parent().Parent() != nil {
		d = d.Parent()
	}
	path := d.ParentFile().Path()
	if n[path] == nil {
		n[path] = &neededFile{d.ParentFile(), map[string]bool{}, map[string]bool{}}
	}
	if n[path].types[string(d.Name())] {
		return
	}
	n[path].types[string(d.Name())] = true
	if m, ok := d.(protoreflect.MessageDescriptor); ok {
		n.addFields(n[path], m)
	}
}

func (n neededFiles) addFields(in *neededFile, m protoreflect.MessageDescriptor) {
	for i := range m.Fields().Len() {
		f := m.Fields().Get(i)
		for _, used := range []protoreflect.Descriptor{f.Message(), f.Enum()} {
			if used != nil && !used.IsPlaceholder() {
				in.imports[used.ParentFile().Path()] = true
				n.add(used)
			}
		}
	}
	for i := range m.Messages().Len() {
		n.addFields(in, m.Messages().Get(i))
	}
}

func (n *neededFile) describe() *descriptorpb.FileDescriptorProto {
	whole := protodesc.ToFileDescriptorProto(n.file)
	delete(n.imports, n.file.Path())
	part := &descriptorpb.FileDescriptorProto{
		Name: whole.Name, Package: whole.Package, Syntax: whole.Syntax, Edition: whole.Edition,
		Options:     &descriptorpb.FileOptions{Features: whole.Options.GetFeatures()},
		Dependency:  slices.Sorted(maps.Keys(n.imports)),
		MessageType: slices.DeleteFunc(whole.MessageType, func(m *descriptorpb.DescriptorProto) bool { return !n.types[m.GetName()] }),
		EnumType:    slices.DeleteFunc(whole.EnumType, func(e *descriptorpb.EnumDescriptorProto) bool { return !n.types[e.GetName()] }),
	}
	trimMessages(part.MessageType)
	return part
}

// trimMessages removes what neither the wire format nor the JSON of messages depends on.
func trimMessages(messages []*descriptorpb.DescriptorProto) {
	for _, m := range messages {
		m.Extension = nil
		for _, f := range m.Field {
			if f.Options != nil {
				f.Options = &descriptorpb.FieldOptions{Packed: f.Options.Packed, Features: f.Options.Features}
			}
		}
		trimMessages(m.NestedType)
	}
}
