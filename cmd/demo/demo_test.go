package main

import (
	"os"
	"strings"
	"testing"
)

func TestTheDemoTellsItsStory(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XDG_STATE_HOME", home)
	t.Setenv("AWS_DEFAULT_REGION", "eu-west-1") // a user's settings must not matter

	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatalf("%v, after:\n%s", err, &out)
	}
	if left, err := os.ReadDir(home); err != nil || len(left) > 0 {
		t.Errorf("it left %v in the home folder (%v)", left, err)
	}

	rest := out.String()
	for _, want := range []string{
		"500 items in s3://backups/orders/snapshots/first/manifest.json",
		"$ tidemark changes", `"op":"u"`, `"op":"c"`, `"op":"d"`,
		"$ tidemark status", "Restorable",
		`--key '{"id":"order-7"}'`, `"total":70`, `"shipped"`, `"total":0`, `"delivered"`,
		"$ tidemark undo", "s3://backups/undo", "3 put",
		"order-7: delivered, total 70", "order-8: paid, total 80", "order-9: paid, total 90",
		"$ tidemark verify", "Problems: 0.", "Compared 500 items", "Differences: 0.",
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, want); !found {
			t.Fatalf("%s is missing or out of order in:\n%s", want, &out)
		}
	}
}
