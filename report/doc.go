// Package report shows results: text tables, plots, terminal pictures and
// progress. It knows nothing of the experiments that produce them.
//
// Text from data stays text: whatever this package writes to a terminal has
// passed through Escape. Escape codes of its own appear only on an interactive
// Terminal, and colour only where the user has not refused it. Files are written whole or
// not at all.
package report
