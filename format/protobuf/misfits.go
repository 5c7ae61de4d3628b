package protobuf

import (
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/weirstream/weir/format/schema"
)

// widerKinds has, for each kind, the others that read all its values unchanged.
var widerKinds = map[protoreflect.Kind][]protoreflect.Kind{
	protoreflect.Int32Kind:  {protoreflect.Int64Kind, protoreflect.EnumKind},
	protoreflect.EnumKind:   {protoreflect.Int32Kind, protoreflect.Int64Kind},
	protoreflect.Uint32Kind: {protoreflect.Uint64Kind, protoreflect.Int64Kind},
	protoreflect.Sint32Kind: {protoreflect.Sint64Kind},
	protoreflect.StringKind: {protoreflect.BytesKind},
}

// comparison finds the fields that change between a writer's type and a reader's.
type comparison struct {
	schema.Misfits
	// writing says that the writer's type is the job's. Otherwise the reader's is.
	writing bool
	met     map[[2]protoreflect.FullName]bool
}

func misfits(writer, reader protoreflect.MessageDescriptor, writing bool) *schema.Misfits {
	c := &comparison{writing: writing, met: map[[2]protoreflect.FullName]bool{}}
	c.compare(writer, reader, "")
	return &c.Misfits
}

func (c *comparison) compare(writer, reader protoreflect.MessageDescriptor, path string) {
	pair := [2]protoreflect.FullName{writer.FullName(), reader.FullName()}
	if c.met[pair] {
		return
	}
	c.met[pair] = true
	for i := range writer.Fields().Len() {
		written := writer.Fields().Get(i)
		read, at := reader.Fields().ByNumber(written.Number()), path+"."+string(written.Name())
		switch {
		case read == nil && c.writing:
			c.Add(at, "the schema has no field %d, so its value would be lost", written.Number())
		case read == nil:
		case written.IsList() != read.IsList() || written.IsMap() != read.IsMap(),
			written.Kind() != read.Kind() && !slices.Contains(widerKinds[written.Kind()], read.Kind()):
			c.Add(at, "it is written as %s, and would be read as %s", typeOf(written), typeOf(read))
		case written.Message() != nil:
			c.compare(written.Message(), read.Message(), at)
		}
	}
	for i := range reader.RequiredNumbers().Len() {
		if number := reader.RequiredNumbers().Get(i); writer.Fields().ByNumber(number) == nil {
			c.Add(path+"."+string(reader.Fields().ByNumber(number).Name()), "it is required, and the writer has no field %d", number)
		}
	}
}

func typeOf(field protoreflect.FieldDescriptor) string {
	switch {
	case field.IsMap():
		return "map"
	case field.IsList():
		return "repeated " + field.Kind().String()
	}
	return field.Kind().String()
}
