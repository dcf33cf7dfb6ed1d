package cli_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/tidemark-db/tidemark/internal/testkit/sim"
	"github.com/tidemark-db/tidemark/internal/testkit/world"
)

func TestWrongUsageExits2(t *testing.T) {
	w := world.New(t, "", sim.Options{})
	w.Run(2, "snapshoot").Says("snapshot")
	w.Run(2, "completion", "ksh").Says("tidemark completion --help")
	w.Run(2, "help", "snapshoot").Says("snapshot")
	w.Run(0, "help", "snapshot").Says("--segments")
	w.Run(2, "sync", world.Table, world.Archive, "--empty-pages", "0").Says("at least 1")
	w.Run(2, "status", world.Archive, "--max-lag", "0s").Says("more than zero")
	w.Run(2, "status").Says("expected ARCHIVE; --help")
	w.Run(2, "snapshot", world.Archive, world.Table).Says(`expected TABLE ARCHIVE, but "s3://archive" is not a table's name`)
	w.Run(2, "restore", world.Table, "./archive").Says("expected ARCHIVE TABLE")
	w.Run(2, "status", world.Archive, "--nope").Says("--nope", "tidemark status --help")
	w.Run(2, "status", "s3://no-bucket/x").Says("bucket no-bucket does not exist")
}

func TestAnEmptyFlagDoesNotPassForAnAbsentOne(t *testing.T) {
	w := world.New(t, sim.BothImages, sim.Options{})
	w.Snapshot()
	for line, flags := range map[string]string{
		"verify s3://archive":                "--table",
		"export s3://archive":                "--snapshot --out",
		"snapshot orders s3://archive":       "--index --key-condition --filter --projection",
		"sweep orders --attribute ends -y":   "--journal --stack",
		"prune s3://archive --keep 1d --yes": "--grace",
	} {
		for flag := range strings.FieldsSeq(flags) {
			w.Run(2, append(strings.Fields(line), flag, "")...).Says(flag + " cannot be empty")
		}
	}
	w.Run(0, "changes", world.Archive, "--after", "")
}

func TestEveryVerbHasExamples(t *testing.T) {
	w := world.New(t, "", sim.Options{})
	_, list, _ := strings.Cut(w.Run(0, "--help").Stdout, "Usage:")
	verbs := regexp.MustCompile(`(?m)^  ([a-z]+)  +[A-Z]`).FindAllStringSubmatch(list, -1)
	if len(verbs) == 0 {
		t.Fatal("the help lists no verb")
	}
	for _, verb := range verbs {
		if name := verb[1]; name != "help" && name != "completion" {
			w.Run(0, name, "--help").Says("Examples:\n", "  tidemark "+name+" ", "--json")
		}
	}
	w.Run(0, "--version").Says("tidemark version")
	w.Run(0, "completion", "bash").Says("__start_tidemark")
}

func TestAMissingPermissionIsOneLine(t *testing.T) {
	w := world.New(t, sim.BothImages, sim.Options{})
	w.Hook(sim.Hook{Before: func(call sim.Call) sim.Fault {
		if call.Op == "DescribeStream" {
			return sim.Deny
		}
		return sim.None
	}})
	out := w.Sync(1).Says("no permission for DynamoDB Streams DescribeStream")
	if strings.Count(out.Stderr, "\n") != 1 {
		t.Errorf("stderr is not one line:\n%s", out.Stderr)
	}
}

func TestControlCodesNeverReachTheTerminal(t *testing.T) {
	w := world.New(t, "", sim.Options{})
	out := w.Run(2, "status", t.TempDir()+"/\x1b[2J\u202e").Says(`\u001b[2J\u202e`)
	if strings.ContainsAny(out.Stderr, "\x1b\u202e") {
		t.Errorf("stderr = %q", out.Stderr)
	}
}
