package version

import (
	"os"
	"strings"
	"testing"
)

func TestAModulesVersionGivesTheTagOrTheCommit(t *testing.T) {
	for module, want := range map[string]string{
		"":                                     Release,
		"(devel)":                              Release,
		"v1.2.3":                               "v1.2.3",
		"v0.0.0-20261230005752-150408d0a1b2":   Release + "+150408d0a1b2",
		"v0.1.1-0.20261230005752-150408d0a1b2": Release + "+150408d0a1b2",
		"v0.0.0-20261230005752-150408d0a1b2+dirty": Release + "+150408d0a1b2.dirty",
	} {
		if got := ofModule(module); got != want {
			t.Errorf("%q gives %q, want %q", module, got, want)
		}
	}
}

func TestCommitsCountOnlyIfBothVersionsNameOne(t *testing.T) {
	for _, c := range []struct {
		a, b   string
		differ bool
	}{
		{"v0.2.0", "v0.2.0", false},
		{"v0.2.0", "v0.2.1", true},
		{"v0.2.0", "v0.2.0-dev", true},
		{"v0.2.0", "", true},
		{"v0.2.0-dev+abc", "v0.2.0-dev", false},
		{"v0.2.0-dev+abc", "v0.2.0-dev+abc", false},
		{"v0.2.0-dev+abc", "v0.2.0-dev+def", true},
	} {
		if Differ(c.a, c.b) != c.differ || Differ(c.b, c.a) != c.differ {
			t.Errorf("%q and %q differ: %t", c.a, c.b, !c.differ)
		}
	}
}

func TestTheTemplateReportsTheSameRelease(t *testing.T) {
	template, err := os.ReadFile("../../../template.yaml")
	if want := "  Version:\n    Value: " + Release + " "; err != nil || !strings.Contains(string(template), want) {
		t.Errorf("template.yaml lacks the output %q: %v", want, err)
	}
}
