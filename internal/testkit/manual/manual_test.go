package manual_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/shlex"

	"github.com/tidemark-db/tidemark/internal/testkit/manual"
	"github.com/tidemark-db/tidemark/internal/testkit/sim"
	"github.com/tidemark-db/tidemark/internal/testkit/world"
)

var root, _ = filepath.Abs("../../..")

// pages returns every page of the project, by its path from the root.
func pages(t *testing.T) map[string]string {
	t.Helper()
	all := map[string]string{}
	project := os.DirFS(root)
	err := fs.WalkDir(project, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != "." && entry.IsDir() && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(path, ".md") {
			return err
		}
		text, err := fs.ReadFile(project, path)
		all[path] = string(text)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func TestTheCommandsPrintWhatThePagesShow(t *testing.T) {
	for path, text := range pages(t) {
		isHowTo := strings.HasPrefix(path, "docs/how-to/")
		if isHowTo && !strings.Contains(text, "```console") && path != "docs/how-to/upgrade.md" {
			t.Errorf("%s shows no output", path)
		}
		// The end-to-end tests follow the page that needs DuckDB.
		if (isHowTo || path == "README.md" || path == "docs/getting-started.md") && !strings.Contains(text, "$ duckdb") {
			t.Run(filepath.Base(path), func(t *testing.T) { manual.Follow(t, filepath.Join(root, path), nil) })
		}
	}
}

var (
	fenced      = regexp.MustCompile("(?ms)^```.*?^```$")
	commandLine = regexp.MustCompile(`(?m)^(?:\$ | +)?tidemark +([a-z](?:.*\\\n)*.*)`)
)

func TestEveryCommandInTheManualHasOnlyFlagsThatExist(t *testing.T) {
	w := world.New(t, "", sim.Options{})
	for path, text := range pages(t) {
		if path == "docs/reference/commands.md" {
			continue // its lines of usage are no commands
		}
		for _, match := range commandLine.FindAllStringSubmatch(strings.Join(fenced.FindAllString(text, -1), "\n"), -1) {
			words, err := shlex.Split(strings.ReplaceAll(match[1], "\\\n", " "))
			if i := slices.Index(words, "|"); i >= 0 {
				words = words[:i]
			}
			if out := w.Try(w.Client(), append(words, "--help")...); err != nil || out.Code != 0 {
				t.Errorf("%s: tidemark %s: %v %s", path, match[1], err, out.Stderr)
			}
		}
	}
}

func TestEveryLinkLeadsSomewhereAndEveryPageIsLinked(t *testing.T) {
	link, heading, punctuation := regexp.MustCompile(`\]\(([^)#:]*)(#[^)]*)?\)`), regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w\- ]`)
	all, linked := pages(t), map[string]bool{"README.md": true}
	hasAnchor := func(path, anchor string) bool {
		return slices.ContainsFunc(heading.FindAllStringSubmatch(fenced.ReplaceAllString(all[path], ""), -1), func(match []string) bool {
			return "#"+strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-") == anchor
		})
	}
	for path, text := range all {
		for _, match := range link.FindAllStringSubmatch(fenced.ReplaceAllString(text, ""), -1) {
			target := path
			if match[1] != "" {
				target = filepath.ToSlash(filepath.Join(filepath.Dir(path), match[1]))
				linked[target], linked[target+"/README.md"] = true, true
			}
			if _, err := os.Stat(filepath.Join(root, target)); err != nil || match[2] != "" && !hasAnchor(target, match[2]) {
				t.Errorf("%s links to %s%s, which does not exist", path, match[1], match[2])
			}
		}
	}
	for path := range all {
		if !linked[path] {
			t.Errorf("no page links to %s", path)
		}
	}
}

func TestTheReferenceOfCommandsIsTheirHelp(t *testing.T) {
	w := world.New(t, "", sim.Options{})
	overview := w.Run(0, "--help").Stdout
	page := "# Verbs and flags\n\nThis page is what `tidemark --help` and each verb's `--help` print. `make docs` writes it from the code.\n\n```text\n" + overview + "```\n"
	groups, _, _ := strings.Cut(overview, "Additional Commands:")
	for _, match := range regexp.MustCompile(`(?m)^  ([a-z]+)  +[A-Z]`).FindAllStringSubmatch(groups, -1) {
		help, _, _ := strings.Cut(w.Run(0, match[1], "--help").Stdout, "\nGlobal Flags:")
		page += fmt.Sprintf("\n## %s\n\n```text\n%s```\n", match[1], help)
	}
	manual.Check(t, filepath.Join(root, "docs/reference/commands.md"), page)
}
