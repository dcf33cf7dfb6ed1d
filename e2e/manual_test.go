//go:build e2e

package e2e_test

import (
	"path/filepath"
	"testing"

	"github.com/tidemark-db/tidemark/e2e/harness"
	"github.com/tidemark-db/tidemark/internal/testkit/manual"
)

// The other pages need only Go, and are followed by make test.
func TestThePageAboutSQLShowsWhatItsCommandsPrint(t *testing.T) {
	manual.Follow(t, filepath.Join(world.Root, "docs", "how-to", "query-with-sql.md"), map[string]manual.Program{
		"duckdb": func(args []string) string { return harness.Output(t, world.DuckDBCommand(t, args...)) },
	})
}
