package state

import (
	"reflect"
	"slices"

	"google.golang.org/protobuf/proto"
)

// TakeOver moves all that a follower's table holds into t, which must be empty. Its cost does not depend on
// the size of the state. The old table must not be used again, but its images stay valid.
//
// It reports false, and changes nothing, unless both tables have the same groups and declarations.
func (t *Table) TakeOver(old *Table) bool {
	differs := func(c column) bool {
		other := old.column(c.declared().Name)
		return reflect.TypeOf(c) != reflect.TypeOf(other) || !proto.Equal(c.declared().State, other.declared().State)
	}
	if t.groups != old.groups || t.keySchema.String() != old.keySchema.String() || len(t.columns) != len(old.columns) || slices.ContainsFunc(t.columns, differs) {
		return false
	}
	// The operator's handles point at t and its columns. So those stay where they are, and get the old contents.
	columns, fail, clock := t.columns, t.fail, t.clock
	*t = *old
	t.columns, t.fail, t.clock = columns, fail, clock
	t.rows.t, t.rows.keys.table = t, t
	for _, c := range columns {
		c.takeOver(old.column(c.declared().Name))
	}
	return true
}

func (v *values[C]) takeOver(old column) {
	declaration, form := v.declaration, v.form
	*v = *old.(*values[C])
	v.declaration, v.form, v.table, v.expires.table = declaration, form, declaration.t, declaration.t
}

func (l *lists[C]) takeOver(old column) {
	declaration, form := l.declaration, l.form
	*l = *old.(*lists[C])
	l.declaration, l.form, l.table = declaration, form, declaration.t
}

func (m *maps[C]) takeOver(old column) {
	declaration, form := m.declaration, m.form
	*m = *old.(*maps[C])
	m.declaration, m.form, m.table = declaration, form, declaration.t
}

func (m *Timer) takeOver(old column) {
	declaration := m.declaration
	*m = *old.(*Timer)
	m.declaration, m.table = declaration, declaration.t
}
