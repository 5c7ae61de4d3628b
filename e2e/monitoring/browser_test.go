//go:build browser

package monitoring

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
)

const (
	hostile = `<img id=planted src=x onerror=alert(1)></pre><script id=planted>alert(2)</script>`
	// instant matches a date with a clock time.
	instant = `\d{4}-\d\d-\d\d \d\d:\d\d:\d\d`
)

// A shift is an operator at the dashboard of a cluster. Most of its time is spent in waiting, so the tests
// that each have one run side by side.
type shift struct {
	browser
	c *cluster.Cluster
}

func startShift(t *testing.T, options cluster.Options) shift {
	options.JobManagerFlags = append(options.JobManagerFlags, "--http", cluster.FreeAddress(t))
	c := cluster.Start(t, options)
	s := shift{openBrowser(t), c}
	s.do(chromedp.Navigate(c.Must("ui")))
	s.see(`There are no jobs yet. Start one with weir submit`)
	return s
}

func (s shift) submit(name, parallelism string, more ...string) {
	s.c.Must(stage(s.t, name, parallelism, "500ms", append([]string{"--stage", name}, more...)...)...)
}

// act clicks a button in a job's heading, and confirms the dialog that it opens.
func (s shift) act(button string) {
	s.t.Helper()
	s.click(button)
	s.click("dialog[open] :is(.primary, .danger)")
}

func TestBrowserShowsJobsAndTheirHistory(t *testing.T) {
	t.Parallel()
	s := startShift(t, cluster.Options{TaskManagers: 3, Slots: 2})
	s.c.Must(slices.Insert(stage(t, "tardy", "1", "500ms", "--stage", "tardy"), 2, "--standby")...)
	s.submit("shop", "2")
	s.submit("hostile", "1", "--text", hostile)

	s.signInAgain()
	s.seeHostileText()
	s.lookAtTheShop()
	s.useTheKeyboard()
	s.readTheCharts()
	s.loseATaskManager()
}

func (s shift) signInAgain() {
	base, _, _ := strings.Cut(s.c.Must("ui"), "#token=")
	if address := s.eval("location.href"); strings.Contains(address, "token") {
		s.t.Errorf("the token stays in the address %s", address)
	}
	s.do(chromedp.Reload())
	s.see(`hostile\s+Running`)

	tab := s.newTab()
	tab.do(chromedp.Navigate(base + "#/jobs/shop"))
	tab.see(`shop(?s).*Take savepoint`)

	// Under another name the dashboard is another origin, which no tab has signed in to.
	base = strings.Replace(base, "127.0.0.1", "localhost", 1)
	tab.do(chromedp.Navigate(base))
	tab.see("Run weir ui")
	tab.seeNo("shop")
	tab.lookOnly(s.c.Must("ui", "--read-only"))
	if err := chromedp.Cancel(tab.ctx); err != nil {
		s.t.Fatal(err)
	}
	s.do(page.BringToFront())
}

// lookOnly signs in with a read-only link, and finds no way to change a job or to read a key.
func (b browser) lookOnly(link string) {
	_, token, _ := strings.Cut(link, "#token=")
	b.eval(fmt.Sprintf("location.hash = 'token=%s'", token))
	b.see(`read-only(?s).*shop`)
	b.visit("/jobs/shop/checkpoints")
	b.see(`Kept in storage(?s).*` + instant + `.*` + instant)
	b.seeNo(`Take savepoint|Rescale|Stop|Cancel|Roll back`)
	b.visit("/jobs/shop/state")
	b.see(`Sizes`)
	b.seeNo(`Look up`)
}

func (s shift) seeHostileText() {
	seeText := func(context string) {
		s.t.Helper()
		s.see(context + `(?s).*` + regexp.QuoteMeta(hostile))
		if s.eval("document.getElementById('planted')") != "null" || strings.Contains(s.eval("document.body.innerHTML"), password) {
			s.t.Errorf("after %q, the page has the job's markup or its arguments", context)
		}
	}
	s.visit("/jobs/hostile/overview")
	seeText("Attempt 1 failed")
	s.visit("/jobs/hostile/failures")
	seeText("in the job")
	s.visit("/jobs/hostile/logs")
	seeText("attempt 1 started")
	s.inspect("logs")
	s.visit("/jobs/hostile/graph")
	s.click("foreignObject:last-of-type .node")
	seeText("Notes")
	s.c.AwaitCheckpoints("hostile", 2)
	s.visit("/jobs/hostile/state")
	s.click("input[name=key]")
	s.press(hostile + kb.Enter)
	seeText("work/last")
}

func (s shift) lookAtTheShop() {
	s.visit("/jobs/shop/graph")
	s.see(`The slowest step is "fraud-check" → "alerts"(?s).*web-orders.*Watermark\s+\d{4}-.*Backpressured\s+\d+%`)
	s.inspect("graph")
	s.visit("/jobs/shop/checkpoints")
	s.see(`Checkpoint size(?s).*triggered ` + instant + `.*Barrier delay.*accounts\s+1\s+[\d.]+ m?s`)
	s.inspect("checkpoints")

	// The page measures once, so all accounts must be in a checkpoint by then.
	cluster.Eventually(s.t, "a checkpoint with every account", func() bool {
		return regexp.MustCompile(`accounts/account\s.*\s5,000\s`).MatchString(s.c.Must("state", "ls", "shop"))
	})
	s.visit("/jobs/shop/state")
	s.click("#measure")
	s.see(`accounts/account\s.*(?s).*5,000`)
	s.click("input[name=key]")
	s.press("customer-7" + kb.Enter)
	s.see(`The key "customer-7" in checkpoint \d+, of ` + instant + `(?s).*"Orders":\d+`)
	s.inspect("state")
	s.c.Must("cancel", "shop")
}

func (s shift) useTheKeyboard() {
	tabTo := func(selector string) {
		s.poll("Tab to reach "+selector, func() bool {
			s.press(kb.Tab)
			return s.eval(fmt.Sprintf("document.activeElement.matches(%q)", selector)) == "true"
		})
	}
	s.visit("/jobs/hostile/graph")
	s.eval("document.querySelector('h1').focus()")
	tabTo("button.primary")
	s.await("a ring that stands off the main button", `(style => style.outlineStyle === 'solid' && parseInt(style.outlineOffset) > 0 &&
		style.outlineColor !== style.backgroundColor)(getComputedStyle(document.activeElement))`)
	tabTo(".tabs a[href$=failures]")
	s.press(kb.Enter)
	s.see(`Failures, each with`)
	s.await("the focus to stay on the tab", "document.activeElement.matches('.tabs [aria-current]')")

	s.click("#rescale")
	s.press("99999999999" + kb.Enter)
	s.see(`The rescale failed at \S+ UTC\. Want a parallelism that is a whole number`)
	s.click("#rescale")
	s.press("600" + kb.Enter)
	s.see(`The rescale failed at [^\n]*512`)
	s.inspect("refused")
	s.click("#rescale")
	s.press("3")
	s.inspect("rescale")
	s.press(kb.Enter)
	s.see(`Its parallelism is now 3\.`)
	s.c.Must("rescale", "hostile", "2")
	s.see(`Parallelism\s+2\s`)
	s.seeNo(`now 3`)
	s.c.Must("cancel", "hostile")
}

func (s shift) readTheCharts() {
	const some = `[\d.]*[1-9][\d.]*`
	s.visit("/jobs/tardy/overview")
	s.see(`Standby\s+on \S+: (level with|\d+ checkpoints? behind)`)
	for _, period := range []string{"#day", "#hour"} {
		s.click(period)
		s.see(`(?s)Rate\s+` + some + `/s.*Lag\s+42\s.*Watermark delay\s+[\d.]+ (ms|s|min|h)\s.*Late records\s+` + some + `K?/min` +
			`.*Checkpoint time\s+` + some + ` m?s.*Checkpoint size\s+` + some + ` (Ki)?B.*\n\d\d:\d\d\n`)
		s.await("six curves", `document.querySelectorAll('.curve[d^=M]').length === 6`)
		s.inspect("charts-" + period[1:])
	}
	s.eval("document.querySelector('.plot').focus()")
	s.press(kb.Home)
	s.see(`sources read\s+at \d\d:\d\d:\d\d`)
}

func (s shift) loseATaskManager() {
	lost := s.c.Status("tardy").Taskmanagers[0]
	s.c.TaskManager(lost).Kill()
	s.await("the restart's mark on each chart", `document.querySelectorAll('.plot:has(.mark.restart)').length === 6`)
	lost = regexp.QuoteMeta(lost)
	s.visit("/jobs/tardy/failures")
	s.see(`lost a process on ` + lost)
	s.inspect("failures")
	s.visit("/jobs/tardy/logs")
	s.see(`TaskManager ` + lost + ` ran this job, and is gone`)
	s.visit("/")
	s.see(`TaskManager ` + lost + ` was lost(?s).*It was running.* tardy`)
	s.inspect("jobs")
	s.visit("/cluster")
	s.see(`TaskManagers\s+2\s(?s).*` + lost + `\s+Lost\s`)
	s.inspect("cluster")
}

func TestBrowserGetsJobsOutOfTrouble(t *testing.T) {
	t.Parallel()
	s := startShift(t, cluster.Options{TaskManagers: 1, Slots: 6})
	jam := filepath.Join(s.c.Dir, "jam")
	s.submit("jam", "1", "--file", jam)
	s.submit("unlucky", "1")
	s.block(jam)

	s.skipABadRecord()
	s.rollBack()
	s.stopAndDrain()
	s.cancelAStuckJob(jam)
	s.watchFollowers(jam)
	s.restartTheJobManager()
}

// block makes the job "jam" stuck, once its state is in a checkpoint.
func (s shift) block(jam string) {
	s.c.Await("jam", "a large checkpoint", func(job *weirpb.JobStatus) bool {
		return len(job.Retained) > 0 && job.Retained[len(job.Retained)-1].StateBytes > 2<<20
	})
	if err := os.WriteFile(jam, nil, 0o666); err != nil {
		s.t.Fatal(err)
	}
	s.c.Await("jam", "a checkpoint that waits", func(job *weirpb.JobStatus) bool {
		return job.InFlight != nil && job.Now.AsTime().Sub(job.InFlight.Triggered.AsTime()).Seconds() > 1
	})
}

func (s shift) unblock(jam string) {
	if err := os.Remove(jam); err != nil {
		s.t.Fatal(err)
	}
}

func (s shift) skipABadRecord() {
	s.see(`unlucky\s+Failed\s+It has failed.*panic`)
	s.visit("/jobs/unlucky/failures")
	command := s.see(`What you can do\s+To go on without that record: (weir resume unlucky --skip \S+)`)[1]
	if text := s.c.Must("why", "unlucky"); !strings.Contains(text, command) {
		s.t.Errorf("the page advises %s, and `weir why` says:\n%s", command, text)
	}
	s.inspect("failed")
	s.act("#skip")
	s.see(`unlucky\s+Running(?s).*Records set aside\s+1\s.*Set aside ` + instant + `.*"13"`)
	s.inspect("set-aside")
}

func (s shift) rollBack() {
	s.c.Must("upgrade", "unlucky", cluster.Binary(s.t, "e2e/jobs/stalls"), "--", "--stage", "mended")
	s.visit("/jobs/unlucky/overview")
	s.see(`Rollback\s+to before the upgrade(?s).*Upgraded to the binary`)
	s.click("#rollback")
	s.see(`That undoes the upgrade`)
	s.inspect("rollback")
	s.click("dialog .danger")
	checkpoint := s.see(`Rolled back to checkpoint (\d+) at`)[1]
	s.see(`Upgrade\s+Rolled back to checkpoint ` + checkpoint + `\n`)
	s.await("both marks on a chart", `document.querySelector('.plot')?.querySelectorAll('.mark.upgrade').length === 2`)
}

func (s shift) stopAndDrain() {
	s.click("#savepoint")
	s.c.Must("state", "verify", s.see(`Savepoint written at \S+ UTC to (\S+)`)[1])
	s.click(".dismiss")
	s.act("#stop")
	s.see(`Stopped at file://(?s).*weir resume unlucky`)
	s.click("#resume")
	s.see(`unlucky\s+Running`)
	s.seeNo(`Stopped at`)

	s.click("#rescale")
	s.press("1" + kb.Tab + "2" + kb.Enter)
	s.see(`It now autoscales from 1 to 2(?s).*Parallelism\s+\d of 1 to 2.*Autoscaling\s+1\.\.2`)

	s.c.Must("stop", "unlucky", "--drain")
	s.see(`has run to its end`)
	s.seeNo(`weir resume|\nResume\n`)
}

func (s shift) cancelAStuckJob(jam string) {
	s.visit("/")
	s.see(`jam\s+Stuck\s+Checkpoint \d+ has waited`)
	s.inspect("jobs-stuck")
	s.visit("/jobs/jam/overview")
	s.click("#stop")
	s.see(`The job is stuck, so the stop will probably wait`)
	s.click("dialog .danger")
	s.see(`Under way: stop(?s).*weir cancel jam`)
	s.inspect("stuck")
	s.act("#cancel")
	s.see(`jam\s+Canceled`)
	s.unblock(jam)
	s.click("#resume")
	s.see(`jam\s+Running`)
}

// watchFollowers holds a rescale up, so that its followers stay for as long as it takes to see them.
func (s shift) watchFollowers(jam string) {
	s.block(jam)
	s.click("#rescale")
	s.press("2" + kb.Enter)
	s.see(`Under way: rescale(?s).*Followers on \S+: `)
	s.inspect("followers")
	s.unblock(jam)
	s.see(`Its parallelism is now 2\.`)
	s.c.Must("cancel", "jam")
}

func (s shift) restartTheJobManager() {
	s.visit("/jobs/unlucky/overview")
	s.c.JobManagers[0].Kill()
	s.see(`This JobManager does not answer(?s).*The page shows how things were at`)
	s.inspect("no-answer")
	s.c.JobManagers[0].Start()
	s.visit("/jobs/unlucky/savepoints")
	s.see(`(?s)(` + instant + `[^\n]*a user\s+file://.*){3}`)
	s.inspect("savepoints")
}
