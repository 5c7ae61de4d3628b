//go:build browser

package monitoring

import (
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
)

const hostile = `<img id=planted src=x onerror=alert(1)></pre><script id=planted>alert(2)</script>`

func TestBrowser(t *testing.T) {
	c := cluster.Start(t, cluster.Options{TaskManagers: 3, Slots: 2, JobManagerFlags: []string{"--http", "127.0.0.1:0"}})
	c.Must(stage(t, "shop", "2", "500ms")...)
	c.Must(stage(t, "hostile", "1", "500ms", "--stage", "hostile", "--text", hostile)...)
	b := openBrowser(t)

	signIn(b, c.Must("ui"))
	seeHostileText(b)
	// The page measures once, so all accounts must be in a checkpoint by then.
	cluster.Eventually(t, "a checkpoint with every account", func() bool {
		return regexp.MustCompile(`accounts/account\s.*\s5,000\s`).MatchString(c.Must("state", "ls", "shop"))
	})
	lookAround(b)

	b.click("#savepoint")
	c.Must("state", "verify", b.see(`Savepoint written to (\S+)`)[1])
	b.click(".dismiss")

	lost := c.Status("shop").Taskmanagers[0]
	b.see(`Running(?s).*Attempt\s+1\s`)
	c.TaskManager(lost).Kill()
	b.see(`Running(?s).*Attempt\s+[2-9]\s`)
	b.visit("/jobs/shop/failures")
	b.see(`lost a process\s+` + regexp.QuoteMeta(lost))
	b.photograph("failures")
	b.visit("/cluster")
	b.see(`TaskManagers\s+2\s`)
	b.photograph("cluster")

	b.visit("/jobs/shop")
	b.click("#rescale")
	b.do(chromedp.SetValue("dialog input", "3", chromedp.ByQuery))
	b.photograph("rescale")
	b.click("dialog .primary")
	b.see(`Its parallelism is now 3`)
	b.click("#stop")
	b.click("dialog .danger")
	b.see(`Stopped at file://`)
	if job := c.Status("shop"); job.State != weirpb.JobState_STOPPED || job.Parallelism != 3 {
		t.Errorf("the job is %s at parallelism %d", job.State, job.Parallelism)
	}

	c.JobManagers[0].Kill()
	b.see(`This JobManager does not answer`)
}

func signIn(b browser, link string) {
	base, token, _ := strings.Cut(link, "#token=")
	b.do(chromedp.Navigate(base))
	b.see("Run weir ui")
	if text := b.eval("document.body.innerText"); strings.Contains(text, "shop") {
		b.t.Errorf("with no token, the page says:\n%s", text)
	}
	b.visit("token=" + token)
	b.see(`shop\s+Running`)
	if address := b.eval("location.href"); strings.Contains(address, token) {
		b.t.Errorf("the token stays in the address %s", address)
	}
	b.do(chromedp.Reload())
	b.see(`shop\s+Running`)
	b.photograph("jobs")
}

func seeHostileText(b browser) {
	seeText := func(context string) {
		b.t.Helper()
		b.see(context + `(?s).*` + regexp.QuoteMeta(hostile))
		if b.eval("document.getElementById('planted')") != "null" || strings.Contains(b.eval("document.body.innerHTML"), password) {
			b.t.Errorf("after %q, the page has the job's markup or its arguments", context)
		}
	}
	b.visit("/jobs/hostile/failures")
	seeText("in the job")
	b.visit("/jobs/hostile/logs")
	seeText("attempt 1 started")
	b.photograph("logs")
	b.visit("/jobs/hostile")
	b.click("foreignObject:last-of-type .node")
	seeText("Notes")
	b.visit("/jobs/hostile/state")
	b.do(chromedp.SendKeys("input[name=key]", hostile, chromedp.ByQuery))
	b.click("#lookup")
	seeText("work/last")
}

func lookAround(b browser) {
	b.visit("/jobs/shop/state")
	b.see(`shop(?s).*Give a string key`)
	b.click("#measure")
	b.see(`accounts/account\s.*(?s).*5,000`)
	b.eval("document.querySelector('input[name=key]').value = 'customer-7'")
	b.click("#lookup")
	b.see(`"Orders":\d+`)
	b.photograph("state")
	b.visit("/jobs/shop/checkpoints")
	b.see(`Barrier delay(?s).*accounts\s+1\s+[\d.]+ m?s`)
	b.photograph("checkpoints")
	b.visit("/jobs/shop")
	b.see(`The slowest step is "fraud-check" → "alerts"(?s).*web-orders.*Watermark\s+\d{4}-.*Backpressured\s+\d+%`)
	b.photograph("graph")
}
