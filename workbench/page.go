package workbench

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"loupe/internal/runs"
	"loupe/report"
	"loupe/scripts"
)

// commandLine is the run's command, quoted for a POSIX shell.
func commandLine(r *runs.Record) string {
	words := []string{"loupe"}
	if r.Sweep {
		words = append(words, "sweep")
	}
	switch {
	case r.Script.Bundled:
		words = append(words, strings.TrimSuffix(r.Script.Name, ".lua"))
	case r.Script.Name == chunkName:
		words = append(words, "-e", r.Script.Text())
	default:
		words = append(words, r.Script.Name)
	}
	words = append(words, r.Args...)
	if r.Quick {
		words = append(words, "--quick")
	}
	return shellescape.QuoteCommand(words)
}

// summary is the first paragraph of a script's opening comment.
func summary(r *runs.Record) string {
	first, _, _ := strings.Cut(scripts.About(r.Script.Text()), "\n\n")
	return strings.ReplaceAll(first, "\n", " ")
}

// outcomeInWords says why a run stopped, or what it found: by its verdict, or else its first metrics, or else its checks.
func outcomeInWords(r *runs.Record) string {
	const mostMetrics = 3
	if r.Status == runs.Interrupted {
		return "Interrupted"
	} else if !r.Finished() {
		return "Stopped by an error\n" + r.Error
	}
	metrics := flatten(r.Metrics)
	reason, _ := metrics.get("reason").(string)
	if verdict, _ := metrics.get("verdict").(string); verdict != "" {
		return "Verdict: " + verdict + "\n" + reason
	}
	var measured []string
	for _, m := range metrics {
		if _, isText := m.value.(string); !isText && len(measured) < mostMetrics {
			measured = append(measured, m.name+" is "+spell(m.value, 3))
		}
	}
	found := "The script ran to its end."
	switch {
	case r.Status == runs.CheckFailed:
		found = "A check failed."
	case measured != nil:
		found = "It measured that " + strings.Join(measured, ", ") + "."
	case len(checksOf(r)) > 0:
		found = "Every check passed."
	}
	return found + "\n" + reason
}

// runReport is the part of a report that the record holds, under what the script said that it found.
func runReport(r *runs.Record, findings ...report.Finding) report.Run {
	page := report.Run{Command: commandLine(r), Folder: r.Folder, Checks: checksOf(r), Findings: findings, Quick: r.Quick, Bad: r.Status != runs.Done}
	metrics := flatten(r.Metrics)
	// Checks may only say that a finding is sound, and that finding may be bad news.
	page.Good = !page.Bad && len(page.Checks) > 0 && (len(findings) == 0 || metrics.get("verdict") != nil)
	if !r.Finished() || len(findings) == 0 {
		page.Findings = append([]report.Finding{{Asked: summary(r), Found: outcomeInWords(r)}}, findings...)
	}
	if folder, err := filepath.Abs(r.Folder); err == nil && !r.Sweep {
		page.Replay = shellescape.QuoteCommand([]string{"loupe", "replay", folder})
	}

	facts := leaves{{"started", r.Started.Format(time.RFC3339)}, {"seconds", r.Seconds}, {"version", r.Loupe},
		{"device", fmt.Sprintf("%s (%s, threads: %d)", r.Device, r.Processor, r.Threads)}, {"sandbox", !r.Trusted}, {"script", r.Script.SHA256}}
	for _, name := range slices.Sorted(maps.Keys(r.Seeds)) {
		facts = append(facts, leaf{"seeds of " + name, strings.Trim(fmt.Sprint(r.Seeds[name]), "[]")})
	}
	for _, f := range r.Inputs {
		facts = append(facts, leaf{"read " + f.Path, f.SHA256})
	}
	for _, f := range slices.Concat(r.Outputs, r.Written) {
		facts = append(facts, leaf{"wrote " + f.Path, f.SHA256})
	}
	for _, d := range []report.Detail{
		{Heading: "Metrics", Table: metrics.table()}, {Heading: "Parameters", Table: flatten(r.Params).table()}, {Heading: "Record", Table: facts.table()},
	} {
		if len(d.Table.Rows) > 0 {
			page.Details = append(page.Details, d)
		}
	}
	page.Details = append(page.Details, report.Detail{Heading: "Script", Text: r.Script.Text()})
	return page
}

func checksOf(r *runs.Record) []report.Check {
	var checks []report.Check
	for _, check := range flatten(r.Checks) {
		checks = append(checks, report.Check{Name: check.name, Passed: check.value == true})
	}
	return checks
}
