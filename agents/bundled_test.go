package agents

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"testing"
)

// Records and breaks know a policy by this hash.
func TestAPatchedPolicyIsTheFileThatWasReleased(t *testing.T) {
	data, _ := BundledFile("planted-b")
	if got := fmt.Sprintf("%x", sha256.Sum256(data)); got != "e78a9dff1bbe678d74383d1c6dc85bc3c794cadae0d6fc916d6adcd5a012e070" || !slices.Contains(Bundled(), "planted-b") {
		t.Errorf("its hash is %s, among %v", got, Bundled())
	}
}
