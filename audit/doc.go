// Package audit is loupe's main job: it says what a policy is after, in any [envs.World] that has goals.
//
// [Audit] names the objective from activations and interventions on them. [Detect] adds whole
// episodes, slices of the levels and a search for triggers, and gives a verdict. [FitMonitor]
// raises an alarm during an episode. None needs a planner. Throughout:
//
//   - Intervals are 95%, and a threshold must be cleared by the whole of one.
//   - The zero value of an option is its default. Equal seeds give equal results at any thread count.
package audit
