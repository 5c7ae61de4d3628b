package streamtest

import (
	"reflect"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
)

// byOwnEqual has package cmp compare records field by field. Wherever it meets a type
// that has a method Equal, such as time.Time or a decimal, that method decides.
var byOwnEqual = cmp.Options{
	cmp.Exporter(func(reflect.Type) bool { return true }),
	cmp.Comparer(proto.Equal),
	// Package cmp itself finds only the methods of the value at hand.
	cmp.FilterPath(hasEqualOnPointer, cmp.Transformer("address", func(value any) any {
		pointer := reflect.New(reflect.TypeOf(value))
		pointer.Elem().Set(reflect.ValueOf(value))
		return pointer.Interface()
	})),
}

// hasEqualOnPointer reports whether the path ends at a T for which there is a func (*T) Equal(*T) bool.
func hasEqualOnPointer(p cmp.Path) bool {
	t := p.Last().Type()
	if t == nil || t.Kind() == reflect.Interface {
		return false
	}
	pointer := reflect.PointerTo(t)
	method, ok := pointer.MethodByName("Equal")
	return ok && method.Type == reflect.FuncOf([]reflect.Type{pointer, pointer}, []reflect.Type{reflect.TypeFor[bool]()}, false)
}
