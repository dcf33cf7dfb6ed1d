package main

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/smithy-go/middleware"
	"github.com/sivchari/kumo"
)

// startEmulator returns a configuration that is built by hand, so that no
// profile or variable can point the demo at AWS.
func startEmulator() (config aws.Config, stop func()) {
	server := kumo.NewServer()
	return aws.Config{
		Region:       "us-east-1",
		BaseEndpoint: &server.URL,
		Credentials:  credentials.NewStaticCredentialsProvider("demo", "demo", ""),
		APIOptions:   []func(*middleware.Stack) error{steadyTableID},
	}, server.Close
}

// steadyTableID mends a fault of the emulator's. It makes up a TableId for every
// DescribeTable, which Tidemark rightly takes for a table that was replaced.
func steadyTableID(stack *middleware.Stack) error {
	mend := func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
		out, metadata, err := next.HandleInitialize(ctx, in)
		if described, ok := out.Result.(*dynamodb.DescribeTableOutput); ok && err == nil {
			described.Table.TableId = new("demo")
		}
		return out, metadata, err
	}
	return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("SteadyTableID", mend), middleware.Before)
}
