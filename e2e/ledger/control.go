package ledger

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/weirstream/weir/e2e/cluster"
)

const outputFolder = "out"

// Control steers a [Feed], through all the jobs that take up its state, and checks the ledger's output.
type Control struct {
	Feed
	t     cluster.T
	began time.Time
	end   int64
}

// New returns the control of a feed with a folder of its own, slow enough for any machine.
func New(t cluster.T) *Control {
	return &Control{Feed: Feed{Dir: t.TempDir(), Burst: 600, Rate: 600}, t: t, began: time.Now()}
}

// Args returns a weir command line, followed by "--" and the job's arguments.
func (c *Control) Args(command ...string) []string {
	return append(command[:len(command):len(command)],
		"--", "--dir", c.Dir, "--burst", strconv.FormatInt(c.Burst, 10), "--rate", strconv.FormatInt(c.Rate, 10))
}

// Output returns the folder that the job writes to.
func (c *Control) Output() string { return filepath.Join(c.Dir, outputFolder) }

// End has the feed end, at an id that it cannot have reached yet.
func (c *Control) End() {
	c.t.Helper()
	c.EndAt(c.Burst + c.Rate*int64(time.Since(c.began).Seconds()+2))
}

// EndAt has the feed go at full speed up to an id, and end before it.
func (c *Control) EndAt(id int64) {
	c.t.Helper()
	c.end = id
	c.write(endFile, strconv.FormatInt(id, 10))
}

// Events returns how many the feed has in all, once it has been told to end.
func (c *Control) Events() int64 { return c.end }

func (c *Control) write(name, text string) {
	c.t.Helper()
	if err := renameio.WriteFile(filepath.Join(c.Dir, name), []byte(text), 0o600); err != nil {
		c.t.Fatalf("%v", err)
	}
}

// Catch waits until a subtask hangs in a trap, and returns its worker's process id.
func (c *Control) Catch(trap Trap) (pid int) {
	c.t.Helper()
	return c.CatchAfter(trap, func() {})
}

// CatchAfter is Catch with something to do once the trap is set.
func (c *Control) CatchAfter(trap Trap, cause func()) (pid int) {
	c.t.Helper()
	c.write(string(trap), "")
	cause()
	cluster.Eventually(c.t, "a worker to hang "+string(trap), func() bool {
		sprung, _ := filepath.Glob(filepath.Join(c.Dir, string(trap)+".*"))
		for _, path := range sprung {
			pid, _ = strconv.Atoi(strings.TrimPrefix(filepath.Ext(path), "."))
			_ = os.Remove(path)
		}
		return pid != 0
	})
	return pid
}

// Release lets the subtask that hangs in a trap go on.
func (c *Control) Release() {
	c.t.Helper()
	c.write(releaseFile, "")
}

// Lines returns the output that is committed so far.
func (c *Control) Lines() []Line {
	c.t.Helper()
	var lines []Line
	for _, text := range cluster.Committed(c.t, c.Output()) {
		var line Line
		if err := json.Unmarshal([]byte(text), &line); err != nil {
			c.t.Fatalf("output %q: %v", text, err)
		}
		lines = append(lines, line)
	}
	return lines
}

// Retire removes a finished job's output and lets the feed go on, for a job that starts from one of its savepoints.
func (c *Control) Retire() {
	c.t.Helper()
	if err := errors.Join(os.RemoveAll(c.Output()), os.Remove(filepath.Join(c.Dir, endFile))); err != nil {
		c.t.Fatalf("%v", err)
	}
}

// Check compares the output of a job that has finished with what a plain loop gives, but for [Line.Since].
func (c *Control) Check() {
	c.t.Helper()
	c.Compare(func(*Line) bool { return true })
}

// CheckRest is Check for a job that took up each split somewhere in its middle.
func (c *Control) CheckRest() {
	c.t.Helper()
	first := make(map[int64]int64)
	for _, line := range c.Lines() {
		if id, seen := first[line.ID%Splits]; line.Kind == "event" && (!seen || line.ID < id) {
			first[line.ID%Splits] = line.ID
		}
	}
	for split := range int64(Splits) {
		if first[split] == split {
			c.t.Errorf("split %d was read from its start", split)
		}
	}
	c.Compare(func(line *Line) bool { return line.Kind != "event" || line.ID >= first[line.ID%Splits] })
}

// Compare is Check for the expected lines that want returns true of, as it leaves them.
func (c *Control) Compare(want func(*Line) bool) {
	c.t.Helper()
	surplus := make(map[Line]int)
	for _, line := range expected(c.end) {
		if want(&line) {
			surplus[line]--
		}
	}
	var booked int64
	for _, line := range c.Lines() {
		line.Since = 0
		if line.Kind == "booked" {
			booked += line.Count
		} else {
			surplus[line]++
		}
	}
	if booked != c.end {
		c.t.Errorf("operator state counted %d events of %d", booked, c.end)
	}
	var wrong int
	for line, n := range surplus {
		if n == 0 {
			continue
		}
		wrong++
		if wrong <= 10 {
			c.t.Errorf("the output has %+d of %+v", n, line)
		}
	}
	if wrong > 0 {
		c.t.Fatalf("%d lines are missing, repeated or wrong, for %d events", wrong, c.end)
	}
}

func expected(end int64) []Line {
	type account struct {
		count, balance, recent int64
		tags                   [4]int64
	}
	accounts := make(map[string]*account)
	var lines []Line
	for id := range end {
		e := EventOf(id)
		a := accounts[e.Account]
		if a == nil {
			a = &account{}
			accounts[e.Account] = a
			lines = append(lines, Line{Kind: "closed", Account: e.Account})
		}
		if a.count%5 == 0 {
			a.recent = 0
		}
		a.count, a.balance, a.recent = a.count+1, a.balance+e.Amount, a.recent+e.Amount
		a.tags[e.Amount%4]++
		lines = append(lines, Line{Kind: "event", ID: id, Account: e.Account, Count: a.count, Balance: a.balance, Tagged: a.tags[e.Amount%4], Recent: a.recent})
	}
	return lines
}
