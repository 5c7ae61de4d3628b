package format

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unsafe"
)

var errTwoNames = errors.New("is the second value whose name differs from the field's only in letter case: give the field a json tag with the exact name")

// objectPlan reads objects into one type of struct.
//
// Most producers write their names in one order. So each name remembers the one
// that last came after it, and a right guess costs one comparison.
type objectPlan struct {
	fields []structField
	// names has each field's exact name, and up to maxLearnedNames others that were met.
	names  map[string]*memberName
	folded map[string]*structField
	// start stands before an object's first name.
	start *memberName
}

const (
	maxLearnedNames = 1024
	maxLearnedBytes = 128
)

type structField struct {
	plan  *plan
	index int
	// offset is within the last struct of embedded, or else within the struct itself.
	offset   uintptr
	embedded []embeddedPointer
}

// embeddedPointer is a pointer on the way to a field.
type embeddedPointer struct {
	offset uintptr
	to     reflect.Type
}

// match says how a name is like a field's.
type match byte

const (
	noMatch match = iota
	otherCase
	exactMatch
)

// memberName is a name that an object may have.
type memberName struct {
	// field is nil if the struct has none of this name.
	field *structField
	match match
	next  *memberName
	// text is the name in quotes and with its colon, or empty for a name that is
	// not remembered. Its first 16 bytes are also in head, under mask.
	text       string
	head, mask [2]uint64
	name       string
}

func newMemberName(name string, field *structField, m match) *memberName {
	n := &memberName{field: field, match: m, name: name, text: `"` + name + `":`}
	if strings.Contains(name, `\`) || stringEnd([]byte(n.text), 0) != len(n.text)-1 {
		n.text = "" // It needs escapes, so it has several spellings.
	}
	for i := range min(len(n.text), 16) {
		n.head[i/8] |= uint64(n.text[i]) << (i % 8 * 8)
		n.mask[i/8] |= 0xff << (i % 8 * 8)
	}
	return n
}

// starts reports whether b starts with the name and its colon.
func (n *memberName) starts(b []byte) bool {
	if len(n.text) <= 16 && len(b) >= 16 {
		return binary.LittleEndian.Uint64(b)&n.mask[0] == n.head[0] && binary.LittleEndian.Uint64(b[8:])&n.mask[1] == n.head[1]
	}
	return len(b) >= len(n.text) && string(b[:len(n.text)]) == n.text
}

func (plans planner) objectOf(t reflect.Type) objectPlan {
	named := namedFields(t)
	o := objectPlan{fields: make([]structField, len(named)), names: map[string]*memberName{}, folded: map[string]*structField{}, start: &memberName{}}
	for i, f := range named {
		field := &o.fields[i]
		field.index, field.plan = i, plans.of(f.Type)
		if f.quoted {
			field.plan = plans.quotedOf(f.Type)
		}
		field.locate(t, f.Index)
		o.names[f.name] = newMemberName(f.name, field, exactMatch)
		if o.folded[foldCase(f.name)] == nil {
			o.folded[foldCase(f.name)] = field
		}
	}
	return o
}

func (f *structField) locate(t reflect.Type, path []int) {
	for i, index := range path {
		step := t.Field(index)
		f.offset, t = f.offset+step.Offset, step.Type
		if t.Kind() == reflect.Pointer && i < len(path)-1 {
			t = t.Elem()
			f.embedded, f.offset = append(f.embedded, embeddedPointer{f.offset, t}), 0
		}
	}
}

// in returns the field's address in the struct at p, and makes the embedded structs on the way.
func (f *structField) in(p unsafe.Pointer) unsafe.Pointer {
	for _, step := range f.embedded {
		pointer := (*unsafe.Pointer)(unsafe.Add(p, step.offset))
		if *pointer == nil {
			*pointer = reflect.New(step.to).UnsafePointer()
		}
		p = *pointer
	}
	return unsafe.Add(p, f.offset)
}

// lookUp reads the name at b[i] and its colon, when it is not the one that was guessed to follow last.
func (d *jsonDecoder) lookUp(o *objectPlan, last *memberName, b []byte, i int) (*memberName, int) {
	if byteAt(b, i) != '"' {
		return nil, failed
	}
	before := d.fault // A name that is no field's need not be good text.
	text, end := d.text(b, i)
	d.fault = before
	name := o.names[string(text)]
	if name == nil {
		name = o.learn(string(text))
	}
	if name.text != "" {
		last.next = name
	}
	return name, colonEnd(b, end)
}

// learn returns a name that no field has exactly.
func (o *objectPlan) learn(text string) *memberName {
	field := o.folded[foldCase(text)]
	if len(o.names) >= len(o.fields)+maxLearnedNames || len(text) > maxLearnedBytes {
		return &memberName{field: field, match: otherCase, name: text}
	}
	o.names[text] = newMemberName(text, field, otherCase)
	return o.names[text]
}

// doubt is the fault of a value whose name matched in another letter case. It does not count if the exact name is there too.
type doubt struct {
	field *structField
	fault fault
}

func readStruct(d *jsonDecoder, pl *plan, p unsafe.Pointer, b []byte, i int) int {
	if byteAt(b, i) != '{' {
		return readOther(d, pl, p, b, i)
	}
	if !d.enter() {
		return failed
	}
	o, firstMatch, firstDoubt := &pl.object, len(d.matches), len(d.doubts)
	d.matches = append(d.matches, make([]match, len(o.fields))...)
	i, more := firstItem(b, i, '}')
	foreign := more && len(o.fields) > 0
	for last := o.start; more; {
		name := last.next
		if name != nil && name.starts(b[i:]) {
			i = spaceEnd(b, i+len(name.text))
		} else {
			name, i = d.lookUp(o, last, b, i)
			if i == failed {
				return failed
			}
		}
		last = name

		var end int
		if f := name.field; f == nil || d.matches[firstMatch+f.index] != noMatch && !d.replace(name, d.matches[firstMatch+f.index], p, i) {
			end = valueEnd(b, i, d.depth)
		} else {
			d.matches[firstMatch+f.index] = name.match
			end = f.plan.read(d, f.plan, f.in(p), b, i)
			if d.faultSince(i) {
				d.blameMember(name)
			}
			foreign = foreign && end == d.foreignEnd
		}
		i, more = nextItem(b, end, '}')
	}
	if i == failed {
		return failed
	}
	if len(d.doubts) > firstDoubt {
		d.settleDoubts(firstDoubt, d.matches[firstMatch:])
	}
	if foreign {
		d.foreignEnd = i
	}
	d.matches = d.matches[:firstMatch]
	d.depth--
	return i
}

// replace decides about a second value for one field, at b[i]. If that takes the place of the first, it clears the field.
func (d *jsonDecoder) replace(name *memberName, first match, p unsafe.Pointer, i int) bool {
	if name.match == exactMatch {
		reflect.NewAt(name.field.plan.typ, name.field.in(p)).Elem().SetZero()
	} else if first == otherCase {
		d.doubts = append(d.doubts, doubt{name.field, fault{reason: errTwoNames, at: i, path: []string{"." + name.name}}})
	}
	return name.match == exactMatch
}

func (d *jsonDecoder) blameMember(name *memberName) {
	d.fault.within("." + name.name)
	if name.match == otherCase {
		d.doubts, d.fault = append(d.doubts, doubt{name.field, d.fault}), fault{}
	}
}

func (d *jsonDecoder) settleDoubts(first int, matches []match) {
	for _, doubt := range d.doubts[first:] {
		if matches[doubt.field.index] != exactMatch && d.fault.reason == nil {
			d.fault = doubt.fault
		}
	}
	d.doubts = d.doubts[:first]
}

// checkVisible refuses a struct of which JSON would have nothing.
func checkVisible(t reflect.Type, ownMethods ...reflect.Type) error {
	if t.Kind() != reflect.Struct {
		return nil
	}
	for _, methods := range ownMethods {
		if reflect.PointerTo(t).Implements(methods) {
			return nil
		}
	}
	for _, field := range reflect.VisibleFields(t) {
		if field.IsExported() {
			return nil
		}
	}
	return fmt.Errorf("%v has no exported field, so its JSON would be empty: start the fields' names with a capital", t)
}
