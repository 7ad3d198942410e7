package workbench

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"loupe/bindings"
)

const mostJobs = 100_000

// axis is a parameter and the values that a sweep gives it.
type axis struct {
	bindings.Parameter
	values []string
}

type grid []axis

var wholeRange = regexp.MustCompile(`^(-?\d{1,15})\.\.(-?\d{1,15})$`)

// parseGrid reads name=a,b and, for numbers, name=1..5. A comma after a backslash is part of a value.
func parseGrid(args []string, declared []bindings.Parameter) (grid, error) {
	var g grid
	jobs := 1
	tooMany := bindings.Usagef("the grid has over %d jobs, the limit for a sweep", mostJobs)
	for _, arg := range args {
		name, text, ok := strings.Cut(arg, "=")
		if !ok {
			return nil, bindings.Usagef("%q is not of the form param=values", arg)
		} else if slices.ContainsFunc(g, func(a axis) bool { return a.Name == name }) {
			return nil, bindings.Usagef("parameter %s is given twice; list its values as %[1]s=a,b", name)
		}
		a := axis{Parameter: bindings.Parameter{Name: name}}
		if i := slices.IndexFunc(declared, func(p bindings.Parameter) bool { return p.Name == name }); i >= 0 {
			a.Parameter = declared[i]
		}
		for _, value := range splitValues(text) {
			ends := wholeRange.FindStringSubmatch(value)
			if ends == nil || !a.Number {
				a.values = append(a.values, value)
				continue
			}
			first, _ := strconv.Atoi(ends[1]) // the pattern has checked both
			last, _ := strconv.Atoi(ends[2])
			if last < first {
				return nil, bindings.Usagef("the range %s of %s is empty", value, name)
			} else if len(a.values)+last-first >= mostJobs {
				return nil, tooMany
			}
			for n := first; n <= last; n++ {
				a.values = append(a.values, strconv.Itoa(n))
			}
		}
		if jobs *= len(a.values); jobs > mostJobs {
			return nil, tooMany
		}
		seen := map[any]bool{}
		for _, value := range a.values {
			if seen[a.cell(value)] {
				return nil, bindings.Usagef("%s has the value %q twice", name, value)
			}
			seen[a.cell(value)] = true
		}
		g = append(g, a)
	}
	for _, a := range g {
		if a.Writes && len(a.values) < jobs {
			return nil, bindings.Usagef("%s names an output, which jobs would share; leave it out, and each job saves in its own folder", a.Name)
		}
	}
	return g, nil
}

func splitValues(text string) []string {
	var values []string
	for _, piece := range strings.Split(text, ",") {
		if n := len(values) - 1; n >= 0 && strings.HasSuffix(values[n], `\`) {
			values[n] = fmt.Sprint(values[n][:len(values[n])-1], ",", piece)
		} else {
			values = append(values, piece)
		}
	}
	return values
}

// cell is a value as a table holds it.
func (a axis) cell(value string) any {
	if n, err := strconv.ParseFloat(value, 64); err == nil && a.Number {
		return n
	}
	return value
}

// points lists one value of each axis for every job. The last axis varies fastest.
func (g grid) points() [][]string {
	points := [][]string{nil}
	for _, a := range g {
		var longer [][]string
		for _, point := range points {
			for _, value := range a.values {
				longer = append(longer, append(slices.Clip(point), value))
			}
		}
		points = longer
	}
	return points
}

func (g grid) args(point []string) []string {
	args := make([]string, len(g))
	for i, a := range g {
		args[i] = a.Name + "=" + point[i]
	}
	return args
}
