package test

import (
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
)

func textOf(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func TestAlertRulesPassTheirOwnTests(t *testing.T) {
	t.Parallel()
	need(t, "promtool")
	must(t, readSources())
	if out, err := exec.Command("promtool", "test", "rules", "../deploy/alerts_test.yml").CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestEachAlertUsesServedMetricsAndHasATestAndARunbookEntry(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "sendgrid")
	resp, err := g.http.Get(g.url + "/metrics")
	must(t, err)
	defer resp.Body.Close()
	served, err := io.ReadAll(resp.Body)
	must(t, err)

	var file struct {
		Groups []struct {
			Rules []struct {
				Alert, Expr string
				Annotations struct{ Runbook string }
			}
		}
	}
	must(t, yaml.Unmarshal([]byte(textOf(t, "../deploy/alerts.yml")), &file))
	rules, runbook, tests := file.Groups[0].Rules, textOf(t, "../docs/runbook.md"), textOf(t, "../deploy/alerts_test.yml")
	equal(t, "entries in the runbook", strings.Count(runbook, "\n## Mailover"), len(rules))

	selector, matcher := regexp.MustCompile(`(mailover_\w+)(\{.*?\})?`), regexp.MustCompile(`(\w+)=~?"(.*?)"`)
	for _, rule := range rules {
		equal(t, rule.Alert+" is in the runbook", strings.Contains(runbook, "\n## "+rule.Alert+"\n"), true)
		equal(t, "its link", rule.Annotations.Runbook, "docs/runbook.md#"+strings.ToLower(rule.Alert))
		equal(t, rule.Alert+" fires in a test", strings.Contains(tests, "- alertname: "+rule.Alert+"\n"), true)

		// A series must be there from the start, or increase() misses its first step.
		for _, metric := range selector.FindAllStringSubmatch(rule.Expr, -1) {
			series := []string{metric[1] + `[ {]`}
			for _, label := range matcher.FindAllStringSubmatch(metric[2], -1) {
				for value := range strings.SplitSeq(label[2], "|") {
					series = append(series, metric[1]+`\{.*`+label[1]+`="`+value+`"`)
				}
			}
			for _, pattern := range series {
				equal(t, pattern+" is served", regexp.MustCompile("(?m)^"+pattern).Match(served), true)
			}
		}
	}
}
