// Package pyjson mends what Python's json module writes beyond the standard.
package pyjson

import "regexp"

// token matches strings too, so that what is inside them is passed over.
var token = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity`)

// Standard turns NaN, which marks a missing value, into null, and the infinities into strings.
func Standard(text string) string {
	return token.ReplaceAllStringFunc(text, func(found string) string {
		switch found[0] {
		case '"':
			return found
		case 'N':
			return "null"
		}
		return `"` + found + `"`
	})
}
