package workbench

import (
	"cmp"
	"encoding/xml"

	"loupe/internal/runs"
	"loupe/report"
)

type counts struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Errors   int `xml:"errors,attr"`
}

// suite is one run, in JUnit's terms.
type suite struct {
	Name string `xml:"name,attr"`
	counts
	Seconds float64    `xml:"time,attr"`
	Cases   []testCase `xml:"testcase"`
}

type testCase struct {
	Name    string   `xml:"name,attr"`
	Class   string   `xml:"classname,attr"`
	Failure *problem `xml:"failure"`
	Error   *problem `xml:"error"`
}

type problem struct {
	Message string `xml:"message,attr"`
}

// suiteOf has a case for each check. A run that stopped early has one more, so that it cannot look green.
func suiteOf(name string, r *runs.Record) suite {
	s := suite{Name: report.Escape(name), Seconds: r.Seconds}
	reason, _ := flatten(r.Metrics).get("reason").(string)
	for _, check := range checksOf(r) {
		c := testCase{Name: report.Escape(check.Name), Class: s.Name}
		if !check.Passed {
			c.Failure = &problem{report.EscapeLines(cmp.Or(reason, "the check failed"))}
			s.Failures++
		}
		s.Cases = append(s.Cases, c)
	}
	if c := (testCase{Name: "the script runs to its end", Class: s.Name}); !r.Finished() {
		c.Error = &problem{report.EscapeLines(cmp.Or(r.Error, r.Status))}
		s.Cases, s.Errors = append(s.Cases, c), 1
	} else if s.Cases == nil {
		s.Cases = []testCase{c}
	}
	s.Tests = len(s.Cases)
	return s
}

func junit(suites []suite) []byte {
	all := struct {
		XMLName xml.Name `xml:"testsuites"`
		counts
		Suites []suite `xml:"testsuite"`
	}{Suites: suites}
	for _, s := range suites {
		all.counts = counts{all.Tests + s.Tests, all.Failures + s.Failures, all.Errors + s.Errors}
	}
	data, _ := xml.MarshalIndent(all, "", "  ") // these types always encode
	return []byte(xml.Header + string(data) + "\n")
}
