// Package probes asks what can be read linearly from a network's activations.
//
// [Scan] probes models on any examples, [Fit] probes any activations and labels, and
// [Erase] removes what a probe reads. Throughout:
//
//   - Rows of one group (a maze), and copies, stay on one side of every split. Means, spreads,
//     feature ranks and the penalty come from the training side alone.
//   - Features are standardised, so no score depends on the units of a feature. A
//     constant feature gets no weight. A new value is clipped to √n standard
//     deviations, further than any of n training rows can lie, so that a nearly
//     dead unit cannot swamp a prediction.
//   - Intervals are 95% percentile bootstraps over held-out groups.
//   - Outputs, channels and features count from 0. A feature's number is its place
//     in the flattened activation (channel, y, x for a map).
//   - The zero value of an option is its default. Equal seeds give equal results at
//     any thread count.
package probes
