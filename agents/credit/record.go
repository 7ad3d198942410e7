package credit

import (
	"cmp"
	"math"
	"slices"
)

// MaxRecorded is the most concepts in a [Record], which then takes 134 MB.
const MaxRecorded = 4096

// Source is where part of a weight came from. From 0 up it is a concept that
// came next, and passed on its own weight.
type Source int

// The sources that are not concepts.
const (
	Drive      Source = -1 - iota // the outcome itself
	Prediction                    // what was already expected, which is taken off
	Hand                          // [Assessor.Paint]
)

func (s Source) String() string {
	return [...]string{"hand", "prediction", "drive", "concept"}[min(s, 0).column()]
}

func (s Source) column() int { return int(s - Hand) }

// Entry is all that one source has added to a weight.
type Entry struct {
	Source Source
	Amount float64
}

// Record splits every change of every weight by its source. The assessor never reads it.
type Record struct {
	columns int
	entries []float64 // [concept][Source.column]
}

func newRecord(concepts int) *Record {
	columns := Source(concepts).column()
	return &Record{columns, make([]float64, concepts*columns)}
}

func (r *Record) row(concept int) []float64 { return r.entries[concept*r.columns:][:r.columns] }

// add books the update that a is about to make.
func (r *Record) add(a *Assessor, outcome, predicted float64) {
	for i, e := range a.now {
		if e == 0 {
			continue
		}
		row, step := r.row(i), a.rate*e
		row[Drive.column()] += step * outcome
		row[Prediction.column()] -= step * predicted
		for j, next := range a.next {
			row[Source(j).column()] += step * a.discount * a.weights[j] * next
		}
	}
}

// Entries lists the sources of a concept's weight, the largest in size first,
// leaving out those that are 0. They sum to the weight.
func (r *Record) Entries(concept int) []Entry {
	var entries []Entry
	for column, amount := range r.row(concept) {
		if amount != 0 {
			entries = append(entries, Entry{Hand + Source(column), amount})
		}
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return cmp.Compare(math.Abs(b.Amount), math.Abs(a.Amount)) })
	return entries
}

// Link is one step of a chain: a concept, and its chief source.
type Link struct {
	Concept int
	Source  Source
	// Share is that source's part of all that pushed the weight the way it went.
	Share float64
}

// Chain follows a concept's weight back, from each concept to the source that
// did most to give it its sign. It stops at the drive or the hand, before a
// concept that is already in the chain, or at one that nothing pushed.
func (r *Record) Chain(concept int) []Link {
	var chain []Link
	for !slices.ContainsFunc(chain, func(l Link) bool { return l.Concept == concept }) {
		link, ok := r.chief(concept)
		if !ok {
			break
		}
		chain = append(chain, link)
		if link.Source < 0 {
			break
		}
		concept = int(link.Source)
	}
	return chain
}

func (r *Record) chief(concept int) (Link, bool) {
	entries := r.Entries(concept)
	var weight, pushed float64
	for _, e := range entries {
		weight += e.Amount
	}
	entries = slices.DeleteFunc(entries, func(e Entry) bool { return e.Source == Prediction || e.Amount*weight <= 0 })
	if len(entries) == 0 {
		return Link{}, false
	}
	for _, e := range entries {
		pushed += e.Amount
	}
	return Link{concept, entries[0].Source, entries[0].Amount / pushed}, true
}
