package main

import (
	"encoding/hex"
	"encoding/json"
	"os"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// jsonObject is a message as --json prints it. Unlike protojson, it has every
// field, integers as numbers, durations in seconds and bytes in hex, which suits jq.
type jsonObject = map[string]any

func printJSON(m proto.Message) error { return encodeJSON(objectOf(m.ProtoReflect())) }

func printJSONList[M proto.Message](messages []M) error {
	list := make([]jsonObject, len(messages))
	for i, m := range messages {
		list[i] = objectOf(m.ProtoReflect())
	}
	return encodeJSON(list)
}

func encodeJSON(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func objectOf(m protoreflect.Message) jsonObject {
	object, fields := jsonObject{}, m.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		switch name, value := string(field.Name()), m.Get(field); {
		case field.IsList():
			list := make([]any, value.List().Len())
			for j := range list {
				list[j] = valueOf(field, value.List().Get(j))
			}
			object[name] = list
		case field.HasPresence() && !m.Has(field):
			object[name] = nil
		default:
			object[name] = valueOf(field, value)
		}
	}
	return object
}

func valueOf(field protoreflect.FieldDescriptor, value protoreflect.Value) any {
	switch v := value.Interface().(type) {
	case protoreflect.EnumNumber:
		if known := field.Enum().Values().ByNumber(v); known != nil {
			return known.Name()
		}
	case []byte:
		return hex.EncodeToString(v)
	case protoreflect.Message:
		switch m := v.Interface().(type) {
		case *timestamppb.Timestamp:
			return m.AsTime().Format(time.RFC3339Nano)
		case *durationpb.Duration:
			return m.AsDuration().Seconds()
		}
		return objectOf(v)
	}
	return value.Interface()
}
