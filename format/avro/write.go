package avro

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/weirstream/weir/format/schema"
)

// encoder is what the writers of one goroutine share.
type encoder struct {
	fault
	depth int
	// scratch holds the text of a number.
	scratch []byte
}

// writer appends a variable's value.
type writer func(e *encoder, dst []byte, p unsafe.Pointer) []byte

func appendLong(dst []byte, value int64) []byte { return binary.AppendVarint(dst, value) }

func appendBytes[B string | []byte](dst []byte, value B) []byte {
	return append(appendLong(dst, int64(len(value))), value...)
}

// writePlanner makes the writers for a schema and a type. They may be used only if it has found no misfit.
type writePlanner struct {
	misfits schema.Misfits
	records map[pairing]*recordWriter
}

func newWritePlanner() *writePlanner { return &writePlanner{records: map[pairing]*recordWriter{}} }

func (p *writePlanner) plan(n *node, t reflect.Type, at place) writer {
	switch {
	case t.Kind() == reflect.Pointer:
		return writePointer(n.nullBranch(), p.plan(n, t.Elem(), at))
	case n.kind == "union":
		return p.union(n, t, at)
	}
	if write := scalarWriter(at.assume(n), t); write != nil {
		return write
	}
	switch {
	case !sameShape(n, t):
		noteMisfit(&p.misfits, n, t, at)
		return nil
	case n.kind == "record":
		return p.record(n, t, at.path).write
	case n.kind == "array":
		return writeSlice(t, p.plan(n.element, t.Elem(), at.element()))
	}
	return writeMap(t, p.plan(n.element, t.Elem(), at.element()))
}

var errNil = errors.New("it is nil, and the schema has no null there")

// writePointer writes nil as a union's branch of that index, unless the index is -1.
func writePointer(null int, write writer) writer {
	return func(e *encoder, dst []byte, p unsafe.Pointer) []byte {
		if target := *(*unsafe.Pointer)(p); target != nil {
			return write(e, dst, target)
		}
		if null < 0 {
			e.fail(errNil)
		}
		return appendLong(dst, int64(null))
	}
}

// union writes the branch that is most like the Go type, or that of the one field which is set.
func (p *writePlanner) union(n *node, t reflect.Type, at place) writer {
	if members := matchUnion(n, t, at.path); members != nil {
		return p.oneOf(n, members)
	}
	fits := func(branch *node) bool { return scalarWriter(at.assume(branch), t) != nil || sameShape(branch, t) }
	i := slices.IndexFunc(n.branches, func(branch *node) bool {
		return fits(branch) && (branch.kind == plainKind(t) || branch.name != "" && branch.name == t.Name())
	})
	if i < 0 {
		i = slices.IndexFunc(n.branches, fits)
	}
	if i < 0 {
		noteMisfit(&p.misfits, n, t, at)
		return nil
	}
	write := p.plan(n.branches[i], t, at)
	return func(e *encoder, dst []byte, p unsafe.Pointer) []byte { return write(e, appendLong(dst, int64(i)), p) }
}

func (p *writePlanner) oneOf(n *node, members []*field) writer {
	writers, null := make([]writer, len(members)), n.nullBranch()
	for i, f := range members {
		if f != nil {
			writers[i] = p.plan(n.branches[i], f.Type, f.place)
		}
	}
	return func(e *encoder, dst []byte, p unsafe.Pointer) []byte {
		set := 0
		for i, f := range members {
			if f != nil && *(*unsafe.Pointer)(unsafe.Add(p, f.Offset)) != nil {
				dst = writers[i](e, appendLong(dst, int64(i)), unsafe.Add(p, f.Offset))
				set++
			}
		}
		if set == 0 && null >= 0 {
			return appendLong(dst, int64(null))
		}
		if set != 1 {
			e.failf("%d of its fields are set, and a %v holds one value", set, n)
		}
		return dst
	}
}

// recordWriter has a step for each of a record's fields.
type recordWriter struct{ steps []writeStep }

type writeStep struct {
	write  writer
	offset uintptr
	name   string
}

func (r *recordWriter) write(e *encoder, dst []byte, p unsafe.Pointer) []byte {
	e.depth++
	if e.depth > maxDepth {
		e.fail(errTooDeep)
	}
	for i := 0; i < len(r.steps) && e.err == nil; i++ {
		step := &r.steps[i]
		dst = step.write(e, dst, unsafe.Add(p, step.offset))
		if e.err != nil {
			e.within("." + step.name)
		}
	}
	e.depth--
	return dst
}

func (p *writePlanner) record(n *node, t reflect.Type, path string) *recordWriter {
	if known, ok := p.records[pairing{n, t}]; ok {
		return known
	}
	r := &recordWriter{}
	p.records[pairing{n, t}] = r
	matched, left := matchRecord(n, t, path, &p.misfits)
	for i, wanted := range n.fields {
		if f := matched[i]; f != nil {
			r.steps = append(r.steps, writeStep{p.plan(wanted.node, f.Type, f.place), f.Offset, wanted.name})
		} else {
			r.steps = append(r.steps, writeStep{write: p.fallback(wanted, path+"."+wanted.name)})
		}
	}
	for _, f := range left {
		p.misfits.Add(f.path, `it is not in the schema, so its value would be lost: add it there, or tag it avro:"-"`)
	}
	return r
}

// fallback writes the default of a field that the struct lacks.
func (p *writePlanner) fallback(f nodeField, path string) writer {
	if !f.parsed.HasDefault {
		p.misfits.Add(path, "it is not in the struct, and the schema gives it no default")
		return nil
	}
	encoded, err := f.encodedDefault()
	if err != nil {
		p.misfits.Add(path, "its default cannot be written: %v", err)
	}
	return func(_ *encoder, dst []byte, _ unsafe.Pointer) []byte { return append(dst, encoded...) }
}

func writeSlice(t reflect.Type, write writer) writer {
	size := t.Elem().Size()
	return func(e *encoder, dst []byte, p unsafe.Pointer) []byte {
		slice := *(*[]struct{})(p) // Every slice has the same header.
		if len(slice) > 0 {
			dst = appendLong(dst, int64(len(slice)))
		}
		for i := range slice {
			dst = write(e, dst, unsafe.Add(unsafe.Pointer(unsafe.SliceData(slice)), uintptr(i)*size))
			if e.err != nil {
				e.within(fmt.Sprintf("[%d]", i))
				break
			}
		}
		return append(dst, 0)
	}
}

// writeMap writes entries in the order of their keys, so that equal records give equal bytes.
func writeMap(t reflect.Type, write writer) writer {
	return func(e *encoder, dst []byte, p unsafe.Pointer) []byte {
		entries := valueAt(t, p)
		if entries.Len() == 0 {
			return append(dst, 0)
		}
		keys, value := entries.MapKeys(), reflect.New(t.Elem())
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		dst = appendLong(dst, int64(len(keys)))
		for _, key := range keys {
			value.Elem().Set(entries.MapIndex(key))
			dst = write(e, e.appendString(dst, key.String()), value.UnsafePointer())
			if e.err != nil {
				e.within(fmt.Sprintf("[%.40s]", key.String()))
				break
			}
		}
		return append(dst, 0)
	}
}
