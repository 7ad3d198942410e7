// Package envs holds loupe's worlds: their levels, rules, exact planner and
// pictures. It knows no networks.
//
// Squares are in world coordinates, counted from 0, with x to the right and y
// upwards. Grids, frames and activation maps run top row first. A frame is
// [FrameBytes] bytes: row, column, RGB.
//
// [Procgen] and [NewBatch] reproduce the maze games of OpenAI's Procgen, and
// the variants of Langosco et al., draw for draw and, given [ProcgenTheme],
// pixel for pixel. [Maze] makes mazes to order, and [Parse] reads them from
// text. [ProcgenHeist] does the same for heist and its chest games.
//
// A [Level] or [Heist] is a small value with no cache inside it. Any number of goroutines
// may read or render one; a goroutine that steps or edits it needs its own
// [Level.Clone]. Themes and plans never change once made.
package envs
