// Package version says which Tidemark a program is. A version is a release, such
// as v0.2.0, and then "+" and the commit if the build knew it.
package version

import (
	"cmp"
	"regexp"
	"runtime/debug"
	"strings"
)

// Release is the release that this source is or, with "-dev", leads up to. It is
// all that `sam build` knows, since SAM builds a copy without .git. The output
// Version in template.yaml has to be the same.
const Release = "v0.2.0-dev"

// stamp is set by the Makefile.
var stamp string

// pseudoVersion matches the end of what Go calls a commit that has no tag.
var pseudoVersion = regexp.MustCompile(`\d{14}-([0-9a-f]{12}(\+dirty)?)$`)

// String returns this program's version.
func String() string {
	var module string
	if info, ok := debug.ReadBuildInfo(); ok {
		module = info.Main.Version
	}
	return cmp.Or(stamp, ofModule(module))
}

// ofModule returns the version of a program that `go install` or `go build` made.
func ofModule(module string) string {
	if match := pseudoVersion.FindStringSubmatch(module); match != nil {
		return Release + "+" + strings.Replace(match[1], "+", ".", 1)
	}
	if strings.HasPrefix(module, "v") {
		return module
	}
	return Release
}

// Differ reports whether two versions are known to differ. Commits count only if both name one.
func Differ(a, b string) bool {
	releaseA, _, hasCommitA := strings.Cut(a, "+")
	releaseB, _, hasCommitB := strings.Cut(b, "+")
	return releaseA != releaseB || hasCommitA && hasCommitB && a != b
}
