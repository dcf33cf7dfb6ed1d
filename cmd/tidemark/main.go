// Command tidemark keeps and reads a checkable history of a DynamoDB table.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/tidemark-db/tidemark/internal/base/clock"
	"github.com/tidemark-db/tidemark/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the process at once

	app := cli.App{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Clock: clock.System}
	os.Exit(app.Run(ctx, os.Args[1:]))
}
