// Package envs holds what all worlds share: states, squares, actions, frames
// and draw lists. The worlds are in its folders. None of them knows a network.
//
// Squares are in world coordinates, counted from 0, with x to the right and y
// upwards. Grids, frames and activation maps run top row first. A frame is
// [FrameBytes] bytes: row, column, RGB.
package envs
