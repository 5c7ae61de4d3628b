package metrics

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"

	weirpb "github.com/weirstream/weir/api/proto"
)

// A rule whose metric or label does not exist is valid, and never fires. So this test looks each one up in a scrape.
func TestAlertRulesNameRealSeries(t *testing.T) {
	job := &weirpb.JobStatus{}
	err := prototext.Unmarshal([]byte(`name: "j" state: RUNNING plan {operators {id: "in"}}
		workers {stats {tasks {source: true counters {operator: "in" name: "lag" gauge: true}}}}`), job)
	if err != nil {
		t.Fatal(err)
	}
	page := scrapeOf(job)
	file, err := os.ReadFile("../../deploy/prometheus/alerts.yml")
	if err != nil {
		t.Fatal(err)
	}
	rules := strings.Split(string(file), "- alert: ")[1:]
	if len(rules) == 0 {
		t.Fatal("found no rules")
	}
	selectors, labels := regexp.MustCompile(`(weir_\w+)(?:\{(.*?)\})?`), regexp.MustCompile(`(?:\$labels\.|by \()(\w+)`)
	for _, rule := range rules {
		name, _, _ := strings.Cut(rule, "\n")
		for _, selector := range selectors.FindAllStringSubmatch(rule, -1) {
			wanted := strings.Split(selector[2], ",")
			for _, label := range labels.FindAllStringSubmatch(rule, -1) {
				wanted = append(wanted, label[1]+"=")
			}
			for _, label := range wanted {
				series := `(?m)^` + selector[1] + `\b(.*[{,])?` + regexp.QuoteMeta(strings.TrimSpace(label))
				if !regexp.MustCompile(series).MatchString(page) {
					t.Errorf("the rule %s needs the series %s{%s}, which a scrape does not have", name, selector[1], label)
				}
			}
		}
	}
}
