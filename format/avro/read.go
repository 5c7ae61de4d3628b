package avro

import (
	"fmt"
	"reflect"
	"unsafe"

	"github.com/weirstream/weir/format/schema"
)

// reader reads a value into a zero variable.
type reader func(*decoder, unsafe.Pointer)

// readPlanner makes the readers for a schema and a type. They may be used only if it has found no misfit.
type readPlanner struct {
	misfits schema.Misfits
	records map[pairing]*recordReader
}

func newReadPlanner() *readPlanner { return &readPlanner{records: map[pairing]*recordReader{}} }

func (p *readPlanner) plan(n *node, t reflect.Type, at place) reader {
	switch {
	case n.kind == "union":
		return p.union(n, t, at)
	case n.kind == "null":
		return readNull(t)
	case t.Kind() == reflect.Pointer:
		return readPointer(t, p.plan(n, t.Elem(), at))
	}
	if read := scalarReader(at.assume(n), t); read != nil {
		return read
	}
	switch {
	case !sameShape(n, t):
		noteMisfit(&p.misfits, n, t, at)
		return nil
	case n.kind == "record":
		return p.record(n, t, at.path).read
	case n.kind == "array":
		return readSlice(t, p.plan(n.element, t.Elem(), at.element()))
	}
	return readMap(t, p.plan(n.element, t.Elem(), at.element()))
}

func readNull(t reflect.Type) reader {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.String:
		return func(*decoder, unsafe.Pointer) {}
	}
	return func(d *decoder, _ unsafe.Pointer) { d.failf("null would be read as zero: make the field a *%v", t) }
}

func readPointer(t reflect.Type, read reader) reader {
	target := t.Elem()
	return func(d *decoder, p unsafe.Pointer) {
		value := reflect.New(target).UnsafePointer()
		*(*unsafe.Pointer)(p) = value
		read(d, value)
	}
}

func (p *readPlanner) union(n *node, t reflect.Type, at place) reader {
	holder := t
	if t.Kind() == reflect.Pointer {
		holder = t.Elem()
	}
	members, branches := matchUnion(n, holder, at.path), make([]reader, len(n.branches))
	for i, branch := range n.branches {
		switch {
		case members == nil || branch.kind == "null" && holder != t:
			branches[i] = p.plan(branch, t, at)
		case branch.kind == "null":
			branches[i] = func(*decoder, unsafe.Pointer) {}
		case members[i] == nil:
			p.misfits.Add(at.path, "%v has no field for the union's %v", holder, branch)
		default:
			read, offset := p.plan(branch, members[i].Type, members[i].place), members[i].Offset
			branches[i] = func(d *decoder, p unsafe.Pointer) { read(d, unsafe.Add(p, offset)) }
			if holder != t {
				branches[i] = readPointer(t, branches[i])
			}
		}
	}
	return func(d *decoder, p unsafe.Pointer) {
		if i, ok := d.index(len(branches)); ok {
			branches[i](d, p)
		}
	}
}

// recordReader has a step for each of a record's fields, and then one for each default.
type recordReader struct{ steps []readStep }

type readStep struct {
	read   reader
	offset uintptr
	name   string
}

func (r *recordReader) read(d *decoder, p unsafe.Pointer) {
	d.enter()
	for i := 0; i < len(r.steps) && d.err == nil; i++ {
		step := &r.steps[i]
		step.read(d, unsafe.Add(p, step.offset))
		if d.err != nil {
			d.within("." + step.name)
		}
	}
	d.depth--
}

func (p *readPlanner) record(n *node, t reflect.Type, path string) *recordReader {
	if known, ok := p.records[pairing{n, t}]; ok {
		return known
	}
	r := &recordReader{}
	p.records[pairing{n, t}] = r
	matched, left := matchRecord(n, t, path, &p.misfits)
	shared := false
	for i, written := range n.fields {
		step := readStep{read: func(d *decoder, _ unsafe.Pointer) { d.skip(written.node) }, name: written.name}
		if f := matched[i]; f != nil {
			step.read, step.offset, shared = p.plan(written.node, f.Type, f.place), f.Offset, true
		}
		r.steps = append(r.steps, step)
	}
	if !shared && len(left) > 0 && len(n.fields) > 0 {
		p.misfits.Add(path, "%v shares no field with %v", n, t)
		return r
	}
	for _, f := range left {
		if f.fallback != nil {
			r.steps = append(r.steps, readStep{readDefault(f), f.Offset, f.name})
		} else if f.Type.Kind() != reflect.Pointer {
			p.misfits.Add(f.path, `it is not in the schema: make it a pointer, or tag it avro:",default=VALUE" or avro:"-"`)
		}
	}
	return r
}

func readDefault(f field) reader {
	if kind := f.Type.Kind(); kind > reflect.Float64 && kind != reflect.String {
		// Records must share no memory, so each gets a value of its own.
		return func(d *decoder, p unsafe.Pointer) { d.fail(f.setDefault(p)) }
	}
	value := reflect.New(f.Type)
	_ = f.setDefault(value.UnsafePointer()) // Listing the fields has reported an error.
	return func(_ *decoder, p unsafe.Pointer) { valueAt(f.Type, p).Set(value.Elem()) }
}

// maxReservedBytes is how much room a slice gets for elements that a message only claims to have.
const maxReservedBytes = 64 << 10

// sliceHeader is the memory of any slice.
type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

func readSlice(t reflect.Type, read reader) reader {
	size, short := t.Elem().Size(), newSlab(t.Elem())
	reserved := max(maxReservedBytes/max(int(size), 1), 1)
	return func(d *decoder, p unsafe.Pointer) {
		slice := (*sliceHeader)(p)
		for count := d.block(); count > 0; count = d.block() {
			if slice.cap == 0 && count <= short.length && d.mayShare() {
				slice.data, slice.cap = short.cut(count), count
			}
			for ; count > 0; count-- {
				if slice.len == slice.cap {
					valueAt(t, p).Grow(min(count, reserved))
				}
				read(d, unsafe.Add(slice.data, uintptr(slice.len)*size))
				if d.err != nil {
					d.within(fmt.Sprintf("[%d]", slice.len))
					return
				}
				slice.len++
			}
		}
	}
}

func readMap(t reflect.Type, read reader) reader {
	return func(d *decoder, p unsafe.Pointer) {
		entries, key, value := valueAt(t, p), reflect.New(t.Key()), reflect.New(t.Elem())
		for range d.elements() {
			readString(d, key.UnsafePointer())
			read(d, value.UnsafePointer())
			if d.err != nil {
				d.within(fmt.Sprintf("[%.40s]", key.Elem().String()))
				return
			}
			if entries.IsNil() {
				entries.Set(reflect.MakeMap(t))
			}
			entries.SetMapIndex(key.Elem(), value.Elem())
			value.Elem().SetZero()
		}
	}
}
