// Package limit checks counts against their limits.
package limit

import "fmt"

// Within refuses a value outside low to high.
func Within(what string, value, low, high int) error {
	if value < low || value > high {
		return fmt.Errorf("%s must be from %d to %d, but is %d", what, low, high, value)
	}
	return nil
}
