package protobuf

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/jhump/protoreflect/v2/protoprint"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/weirstream/weir/format/schema"
)

// sourceOf prints a file and its imports, except those that every registry has. Printed holds the files that are done.
func sourceOf(file protoreflect.FileDescriptor, printed map[string]*schema.Schema) (*schema.Schema, error) {
	if done := printed[file.Path()]; done != nil {
		return done, nil
	}
	text, err := new(protoprint.Printer).PrintProtoToString(file)
	if err != nil {
		return nil, fmt.Errorf("print %s: %w", file.Path(), err)
	}
	s := &schema.Schema{Name: file.Path(), Text: text}
	for i := range file.Imports().Len() {
		if imported := file.Imports().Get(i); !strings.HasPrefix(imported.Path(), "google/protobuf/") {
			reference, err := sourceOf(imported.FileDescriptor, printed)
			if err != nil {
				return nil, err
			}
			s.References = append(s.References, reference)
		}
	}
	printed[file.Path()] = s
	return s, nil
}

// compile parses a schema. An import that is not among its references may be a standard one, or one that the job has linked.
func compile(s *schema.Schema) (protoreflect.FileDescriptor, error) {
	const root = "the schema"
	sources := map[string]string{root: s.Text}
	for _, part := range s.All() {
		if part != s {
			sources[part.Name] = part.Text
		}
	}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(protocompile.ResolverFunc(func(path string) (protocompile.SearchResult, error) {
		if text, ok := sources[path]; ok {
			return asGiven(path, text), nil
		}
		linked, err := protoregistry.GlobalFiles.FindFileByPath(path)
		return protocompile.SearchResult{Desc: linked}, err
	}))}
	files, err := compiler.Compile(context.Background(), root)
	if err != nil {
		return nil, fmt.Errorf("the schema is not valid protobuf: %w", err)
	}
	return files[0], nil
}

// asGiven takes a schema as the text of a .proto file, or as its descriptor in base64, which Confluent's clients register and Apicurio keeps.
func asGiven(path, text string) protocompile.SearchResult {
	var descriptor descriptorpb.FileDescriptorProto
	if encoded, err := base64.StdEncoding.DecodeString(text); err != nil || proto.Unmarshal(encoded, &descriptor) != nil {
		return protocompile.SearchResult{Source: strings.NewReader(text)}
	}
	descriptor.Name = &path
	giveJSONNames(descriptor.MessageType)
	return protocompile.SearchResult{Proto: &descriptor}
}

// giveJSONNames names each field for JSON. The compiler takes fields with no such name to have the same one.
func giveJSONNames(messages []*descriptorpb.DescriptorProto) {
	for _, message := range messages {
		for _, field := range message.Field {
			field.JsonName = cmp.Or(field.JsonName, field.Name)
		}
		giveJSONNames(message.NestedType)
	}
}

// find returns the type in a schema that has the same name as ours within its package, and its index at each level of nesting.
func find(s *schema.Schema, ours protoreflect.MessageDescriptor) (found protoreflect.MessageDescriptor, place []int, err error) {
	file, err := compile(s)
	if err != nil {
		return nil, nil, err
	}
	name, level := strings.TrimPrefix(string(ours.FullName()), string(ours.ParentFile().Package())+"."), file.Messages()
	for part := range strings.SplitSeq(name, ".") {
		var declared []protoreflect.Name
		for i := range level.Len() {
			if !level.Get(i).IsMapEntry() { // Those are not in the text.
				declared = append(declared, level.Get(i).Name())
			}
		}
		index := slices.Index(declared, protoreflect.Name(part))
		if index < 0 {
			return nil, nil, fmt.Errorf("the schema has no message %s, only %.200s", name, fmt.Sprint(declared))
		}
		found, place = level.ByName(declared[index]), append(place, index)
		level = found.Messages()
	}
	return found, place, nil
}
