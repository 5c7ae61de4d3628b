package plan

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
)

// draw compiles a plan from a sketch. Tasks are separated by bars, and list their operators. An edge is
// "from>to", with any of these after it: k (keyed), r (rebalance), b (broadcast), t (timed), f (loaded first) and an input's number.
func draw(tasks string, edges ...string) *Plan {
	stored, operators := &weirpb.Plan{}, map[string]*weirpb.Operator{}
	for number, task := range strings.Split(tasks, "|") {
		for _, id := range strings.Fields(task) {
			operators[id] = &weirpb.Operator{Id: id, Task: uint32(number)}
			stored.Operators = append(stored.Operators, operators[id])
		}
	}
	for _, sketch := range edges {
		ends, flags, _ := strings.Cut(sketch, " ")
		from, to, _ := strings.Cut(ends, ">")
		edge := &weirpb.Edge{From: from, To: to, Routing: weirpb.Edge_FORWARD, Timed: strings.Contains(flags, "t")}
		for flag, routing := range map[string]weirpb.Edge_Routing{"k": weirpb.Edge_KEYED, "r": weirpb.Edge_REBALANCE, "b": weirpb.Edge_BROADCAST} {
			if strings.Contains(flags, flag) {
				edge.Routing = routing
			}
		}
		input, _ := strconv.Atoi(strings.Trim(flags, "krbtf"))
		edge.Input = uint32(input)
		if strings.Contains(flags, "f") {
			operators[to].LoadFirstInputs = append(operators[to].LoadFirstInputs, edge.Input)
		}
		stored.Edges = append(stored.Edges, edge)
	}
	return Compile(stored)
}

func join[T any](items []T, name func(T) string) string {
	var names []string
	for _, item := range items {
		names = append(names, name(item))
	}
	return strings.Join(names, " ")
}

func headsOf(tasks []*Task) string { return join(tasks, func(t *Task) string { return t.Head().Id }) }

func idsOf(operators []*Operator) string { return join(operators, (*Operator).GetId) }

func TestOperatorsAreLinkedIntoTasks(t *testing.T) {
	p := draw("in parse | other | count format out", "in>parse", "parse>count k", "other>count k1", "count>format", "format>out")
	count := p.Operator("count").Chain
	for _, c := range [][2]string{
		{headsOf(p.Tasks), "in other count"},
		{idsOf(count.Operators), "count format out"},
		{headsOf(count.Upstream()), "in other"},
		{headsOf(p.Tasks[0].Downstream()), "count"},
		{fmt.Sprint(p.Tasks[0].IsSource(), count.IsSource(), len(count.Inputs), len(count.Outputs)), "true false 2 0"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestAPlanThatMakesNoSenseStillCompiles(t *testing.T) {
	if p := draw("a | b", "a>b k", "b>a k", "a>a", "a>nobody"); len(p.Edges) != 1 || headsOf(p.Tasks[0].Upstream()) != "" {
		t.Errorf("%d edges were kept", len(p.Edges))
	}
	if p := Compile(nil); len(p.Tasks) != 0 || p.Operator("a") != nil {
		t.Error("a missing plan has tasks")
	}
}

func TestBothEndsOfEveryChannelAgree(t *testing.T) {
	p := draw("a | b | rules | c | d", "a>c", "b>c k1", "rules>c b2", "a>c 3", "c>d r")
	for parallelism := 1; parallelism <= 4; parallelism++ {
		sent := map[Channel]bool{}
		for _, task := range p.Tasks {
			for subtask := range parallelism {
				for _, c := range task.ChannelsFrom(subtask, parallelism) {
					sent[c] = true
				}
			}
		}
		if want := 2*parallelism + 3*parallelism*parallelism; len(sent) != want {
			t.Errorf("parallelism %d has %d channels, want %d", parallelism, len(sent), want)
		}
		for _, task := range p.Tasks {
			for subtask := range parallelism {
				for position, c := range task.ChannelsInto(subtask, parallelism) {
					if c.Position != position || c.To != subtask || !sent[c] {
						t.Errorf("channel %d into %s is %+v, which no sender has", position, task.Head().Id, c)
					}
					delete(sent, c)
				}
			}
		}
		if len(sent) > 0 {
			t.Errorf("no receiver has %v", sent)
		}
	}
}

func TestLineages(t *testing.T) {
	for name, c := range map[string]struct {
		plan *Plan
		// want has the origin of each edge into the last task, with a star if its sender hears all.
		want string
	}{
		"a source hears only itself":        {draw("a | z", "a>z kt"), "0"},
		"two sources are two origins":       {draw("a | b | z", "a>z kt", "b>z kt1"), "0 1"},
		"a shuffle hears all":               {draw("a | m | z", "a>m kt", "m>z kt", "a>z kt1"), "0* 0"},
		"a union in place hears only some":  {draw("a | b | m | z", "a>m t", "b>m kt", "m>z kt"), "0"},
		"a table adds no source":            {draw("a | rules | m | z", "a>m kt", "rules>m b1", "m>z kt", "a>z kt1"), "0* 0"},
		"the same sources by two ways meet": {draw("a | b | m | n | z", "a>m kt", "b>m kt", "b>n kt", "a>n kt", "m>z kt", "n>z kt"), "0* 0*"},
	} {
		got := join(c.plan.Operator("z").Inputs, func(e *Edge) string {
			return fmt.Sprint(e.Lineage.Origin, map[bool]string{true: "*"}[e.Lineage.HearsAll])
		})
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestTimestampsReachOnlyAlongTimedEdges(t *testing.T) {
	p := draw("in stamp | window out | table", "in>stamp", "stamp>window kt", "window>out t", "stamp>table b")
	if got := idsOf(p.Tasks[0].ReachedByTime()); got != "in stamp window out" {
		t.Errorf("got %q", got)
	}
}

func TestFirstLoads(t *testing.T) {
	for name, c := range map[string]struct {
		plan             *Plan
		held, deadlocked string
	}{
		"all tasks before the other inputs are held":  {draw("a | m | rules | z", "a>m k", "m>z k", "rules>z bf1"), "a m", ""},
		"a table that is not loaded first holds none": {draw("a | rules | z", "a>z k", "rules>z b1"), "", ""},
		"a source feeds its own table":                {draw("a | z", "a>z k", "a>z bf1"), "a", "z"},
		"two tables wait for each other":              {draw("a | b | y | z", "a>y k", "b>y bf1", "b>z k", "a>z bf1"), "a b", "y z"},
	} {
		held := slices.DeleteFunc(slices.Clone(c.plan.Tasks), func(t *Task) bool { return len(t.HeldFor) == 0 })
		if held, deadlocked := headsOf(held), idsOf(c.plan.Deadlocked()); held != c.held || deadlocked != c.deadlocked {
			t.Errorf("%s: %q are held and %q deadlocked, want %q and %q", name, held, deadlocked, c.held, c.deadlocked)
		}
	}
}
