// Package cuda runs graphs on an NVIDIA GPU. All of it is behind the build tag
// gpu, and the script make in this folder builds and tests it.
//
// Work is written to a tape of launches and copies, which is then sent to the
// device's one stream. A tape that comes up again, to the last argument, is
// replayed as a CUDA graph. The memory pool hands out the same addresses for the
// same requests, so a repeated step is such a tape.
//
// Values are stored as package graph describes them, so copies convert nothing.
package cuda
