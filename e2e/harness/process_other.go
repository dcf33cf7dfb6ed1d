//go:build e2e && !linux

package harness

import "os/exec"

// dieWithParent needs Linux. Elsewhere a test that panics can leave servers running.
func dieWithParent(*exec.Cmd) {}
