//go:build e2e

package e2e_test

import (
	"bytes"
	"debug/buildinfo"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-db/tidemark/e2e/cfn"
	"github.com/tidemark-db/tidemark/e2e/harness"
	"github.com/tidemark-db/tidemark/internal/base/version"
)

func command(t *testing.T, dir, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir = dir
	return cmd
}

// copyOfCheckout returns the module as someone gets it from a git URL: what is not
// ignored, committed or not, and nothing else.
func copyOfCheckout(t *testing.T) string {
	t.Helper()
	origin, clone := t.TempDir(), t.TempDir()
	git := func(args ...string) { harness.Output(t, command(t, world.Root, "git", args...)) }
	git("init", "--quiet", "--bare", origin)
	git("--git-dir", origin, "--work-tree", ".", "add", "--all")
	git("--git-dir", origin, "--work-tree", ".", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false",
		"commit", "--quiet", "--no-verify", "--message", "test")
	git("clone", "--quiet", "file://"+origin, clone)
	return clone
}

// programs says which of functions/ each function of the template runs.
var programs = map[string]string{
	"PlanFunction": "plan", "SegmentFunction": "segment", "StreamFunction": "stream",
	"WriterPlanFunction": "plan", "WriterSegmentFunction": "segment",
	"PrunerPlanFunction": "plan", "PrunerSegmentFunction": "segment",
}

// isProgramOf checks that a file is the static arm64 program of a function.
func isProgramOf(t *testing.T, id string, bootstrap []byte) {
	t.Helper()
	binary, err1 := elf.NewFile(bytes.NewReader(bootstrap))
	info, err2 := buildinfo.Read(bytes.NewReader(bootstrap))
	harness.Must(t, err1, err2)
	dynamic := slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP || p.Type == elf.PT_DYNAMIC })
	if binary.Machine != elf.EM_AARCH64 || dynamic || !strings.HasSuffix(info.Path, "/functions/"+programs[id]) {
		t.Errorf("%s is %s for %s, dynamic: %t", id, info.Path, binary.Machine, dynamic)
	}
	for _, module := range info.Deps {
		if strings.Contains(module.Path, "kumo") {
			t.Errorf("%s links an emulator", id)
		}
	}
}

func TestSAMBuildsEachFunctionStaticForArm64(t *testing.T) {
	source := copyOfCheckout(t)
	harness.Must(t, os.RemoveAll(filepath.Join(source, ".git"))) // as SAM does
	for id, resource := range world.Template(t).Resources {
		if resource.Type != "AWS::Lambda::Function" {
			continue
		}
		p := resource.Properties
		if got := fmt.Sprint(resource.Metadata["BuildMethod"], p["Architectures"], p["Runtime"]); got != "makefile[arm64]provided.al2023" {
			t.Errorf("%s is built as %s", id, got)
		}

		// What SAM's makefile builder runs, in its copy of CodeUri.
		artifacts := filepath.Join(t.TempDir(), "with space")
		build := command(t, filepath.Join(source, cfn.Text(p, "Code", "S3Key")), "make", "build-"+id)
		build.Env = append(os.Environ(), "ARTIFACTS_DIR="+artifacts)
		if recipe := harness.Output(t, build); !strings.Contains(recipe, "stamp="+version.Release+"'") {
			t.Errorf("%s is not given the version %s: %s", id, version.Release, recipe)
		}
		bootstrap, err := os.ReadFile(filepath.Join(artifacts, "bootstrap"))
		harness.Must(t, err)
		isProgramOf(t, id, bootstrap)
	}
}

// versionOf returns the version that a build of a clone must report.
func versionOf(t *testing.T, clone string) string {
	return version.Release + "+" + harness.Output(t, command(t, clone, "git", "rev-parse", "HEAD"))[:12]
}

// worksOutsideTheCheckout has a copy of the command line take a table to a folder and back.
func worksOutsideTheCheckout(t *testing.T, program, wantVersion string) {
	t.Helper()
	table, dir := world.NewTable(t, byID, withoutStream), t.TempDir()
	table.Put(t, orders(0, 10, "new")...)
	run := func(args ...string) string {
		cmd := command(t, dir, program, args...)
		cmd.Env = world.Environ()
		return harness.Output(t, cmd)
	}
	run("snapshot", table.Name, "archive")
	table.Holds(t, harness.ParseItems(t, run("export", "archive")))
	if got := run("--version"); got != "tidemark version "+wantVersion+"\n" {
		t.Errorf("--version prints %q, want %s", got, wantVersion)
	}
	if !strings.Contains(run("completion", "bash"), "complete ") {
		t.Error("there is no completion script")
	}
}

func TestCommandLineInstallsFromAGitURL(t *testing.T) {
	source, bin := copyOfCheckout(t), t.TempDir()
	install := command(t, source, "go", "install", "./cmd/tidemark")
	install.Env = append(os.Environ(), "GOBIN="+bin, "GOFLAGS=-trimpath") // a machine's own flags may turn the version off
	harness.Output(t, install)
	want := versionOf(t, source)
	harness.Must(t, os.RemoveAll(source))
	worksOutsideTheCheckout(t, filepath.Join(bin, "tidemark"), want)
}
