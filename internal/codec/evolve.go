package codec

import (
	"fmt"
	"slices"
	"strings"
)

// Conversion rewrites values stored under one schema for another. It is safe for concurrent use.
type Conversion struct {
	root    *step
	changes []string
	loss    loss
}

// A loss is the stored fields that a conversion leaves out.
type loss struct {
	fields []string
	// parts counts the numbers, strings and other values with no parts that are in those fields' types.
	parts int
}

// A step converts one shape.
type step struct {
	from, to  *shape
	key, elem *step
	fields    []*step // for each stored field; that of a removed field only gets past it
	sources   []int   // for each new field, the index of its stored field, or added
}

const added = -1

// NewConversion plans a conversion. Fields match by name, and can be added,
// reordered, widened, renamed by a tag and removed. Any other difference is an
// error that names the field and both types. A removal loses data, so a caller
// that stores the result must have asked the user about [Conversion.Removed].
func NewConversion(from, to *Schema) (*Conversion, error) {
	p := planner{steps: map[[2]*shape]*step{}}
	root, err := p.step(from.root, to.root, "")
	if err != nil {
		return nil, err
	}
	return &Conversion{root, p.changes, p.loss}, nil
}

// Identical reports whether neither the bytes nor their meaning need to change.
func (c *Conversion) Identical() bool { return len(c.changes) == 0 }

// Changes lists the differences, such as "field Total added".
func (c *Conversion) Changes() []string { return slices.Clone(c.changes) }

// Removed returns the stored fields whose data is lost. Each is a path of names,
// such as Items.Price, which passes through pointers, slices, arrays and maps.
func (c *Conversion) Removed() []string { return slices.Clone(c.loss.fields) }

type planner struct {
	steps   map[[2]*shape]*step // so that recursive types lead back to a step
	changes []string
	loss    loss
}

func (p *planner) note(format string, args ...any) {
	p.changes = append(p.changes, fmt.Sprintf(format, args...))
}

func (p *planner) step(from, to *shape, at path) (_ *step, err error) {
	from, to = from.resolved(), to.resolved()
	if s, ok := p.steps[[2]*shape{from, to}]; ok {
		return s, nil
	}
	s := &step{from: from, to: to}
	p.steps[[2]*shape{from, to}] = s
	switch {
	case widens(from.Kind, to.Kind):
		p.note("%s widened from %s to %s", at, from.Kind, to.Kind)
	case from.Kind != to.Kind || from.Len != to.Len || from.Name != to.Name:
		err = fmt.Errorf("%s was %s and is now %s", at, from.describe(), to.describe())
	case from.Kind == kindStruct:
		err = p.fields(s, at)
	case from.Elem != nil:
		err = p.elements(s, at)
	}
	return s, err
}

// widens reports whether to is another kind of number that holds every value of from.
func widens(from, to kind) bool {
	if from.integer() && to.integer() {
		return from.bits() < to.bits() && (from.unsigned() || to.signed())
	}
	return from == kindFloat32 && to == kindFloat64 || from == kindComplex64 && to == kindComplex128
}

func (p *planner) elements(s *step, at path) (err error) {
	if s.from.Kind == kindMap {
		before := len(p.loss.fields)
		s.key, err = p.step(s.from.Key, s.to.Key, at.key())
		if err != nil {
			return err
		}
		if len(p.loss.fields) > before {
			return fmt.Errorf("%s was %s and is now %s, which would merge the map's entries",
				at.key(), s.from.Key.describe(), s.to.Key.describe())
		}
	}
	s.elem, err = p.step(s.from.Elem, s.to.Elem, at.elem(s.from.Kind))
	return err
}

func (p *planner) fields(s *step, at path) (err error) {
	s.sources, err = matchFields(s.from.Fields, s.to.Fields, at)
	if err != nil {
		return err
	}
	kept := slices.DeleteFunc(slices.Clone(s.sources), func(source int) bool { return source == added })
	if !slices.IsSorted(kept) {
		p.note("fields of %s reordered", at)
	}
	s.fields = make([]*step, len(s.from.Fields))
	for i, f := range s.to.Fields {
		source := s.sources[i]
		if source == added {
			p.note("%s added", at.field(f.Name))
			continue
		}
		old := s.from.Fields[source]
		if old.Name != f.Name {
			p.note("%s renamed to %s", at.field(old.Name), f.Name)
		}
		s.fields[source], err = p.step(old.Type, f.Type, at.field(f.Name))
		if err != nil {
			return err
		}
	}
	for i, old := range s.from.Fields {
		if s.fields[i] == nil {
			p.remove(old, at.field(old.Name))
			s.fields[i], err = p.step(old.Type, old.Type, at.field(old.Name))
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *planner) remove(f field, at path) {
	p.note("%s removed", at)
	// Brackets would need quotes in a shell, and the names alone are unique.
	p.loss.fields = append(p.loss.fields, strings.TrimPrefix(strings.ReplaceAll(string(at), "[]", ""), "."))
	p.loss.parts += f.Type.leaves()
}

// leaves counts the shapes in the tree that have no children.
func (s *shape) leaves() (n int) {
	for _, child := range s.children() {
		n += child.leaves()
	}
	return max(n, 1)
}

// matchFields returns, for each new field, the index of the stored field that has its data, or added.
//
// Renames go first, so an old name is free for a new field to use. A rename is
// over once the stored field has the new name and the same tag.
func matchFields(stored, next []field, at path) ([]int, error) {
	unclaimed := make(map[string]int, len(stored))
	for i, f := range stored {
		unclaimed[f.Name] = i
	}
	sources := slices.Repeat([]int{added}, len(next))
	claim := func(i int, name string) {
		if source, ok := unclaimed[name]; ok && sources[i] == added {
			sources[i] = source
			delete(unclaimed, name)
		}
	}
	for i, f := range next {
		if source, ok := unclaimed[f.Name]; ok && f.Was != "" && stored[source].Was == f.Was {
			claim(i, f.Name)
		}
	}
	for i, f := range next {
		claim(i, f.Was)
	}
	for i, f := range next {
		if _, ok := unclaimed[f.Name]; ok && sources[i] != added {
			return nil, fmt.Errorf("%s is tagged as once being %s, but both are stored; remove the tag or use a third name",
				at.field(f.Name), f.Was)
		}
		claim(i, f.Name)
	}
	return sources, nil
}

// SameKey reports whether keys stored under one schema have the same bytes and
// meaning under the next. Integers may widen, signed or unsigned as they were,
// and fields may be renamed by a tag.
func SameKey(stored, next *Schema) bool { return sameKey(stored.root, next.root) }

func sameKey(a, b *shape) bool {
	switch {
	case a.Kind != b.Kind:
		return a.Kind.integer() && widens(a.Kind, b.Kind) && a.Kind.signed() == b.Kind.signed()
	case a.Kind == kindArray:
		return a.Len == b.Len && a.byteArray() == b.byteArray() && sameKey(a.Elem, b.Elem)
	case a.Kind == kindStruct:
		sources, err := matchFields(a.Fields, b.Fields, "")
		for i, source := range sources {
			if source != i || !sameKey(a.Fields[i].Type, b.Fields[i].Type) {
				return false
			}
		}
		return err == nil && len(a.Fields) == len(b.Fields)
	}
	return a.Kind.inKeys()
}
