package world

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/tidemark-db/tidemark/internal/base/version"
	"github.com/tidemark-db/tidemark/internal/stack/states"
	"github.com/tidemark-db/tidemark/internal/testkit/sim"
)

// Stack is the name that --stack finds a World's table and archive under. The
// stack only records its executions, until a test calls [World.Execute].
const Stack = "tidemark-orders"

// withStack answers DescribeStacks, and passes every other call to the simulator.
type withStack struct {
	aws.HTTPClient
	table string
}

func (s withStack) Do(r *http.Request) (*http.Response, error) {
	if r.Header.Get("Content-Type") != "application/x-www-form-urlencoded" { // of Tidemark's services, only CloudFormation's
		return s.HTTPClient.Do(r)
	}
	var outputs string
	for key, value := range map[string]string{"Table": s.table, "Archive": Archive, "StateMachine": sim.StateMachine, "Version": version.Release} {
		outputs += fmt.Sprintf("<member><OutputKey>%s</OutputKey><OutputValue>%s</OutputValue></member>", key, value)
	}
	body := "<DescribeStacksResponse><DescribeStacksResult><Stacks><member><Outputs>" + outputs +
		"</Outputs></member></Stacks></DescribeStacksResult></DescribeStacksResponse>"
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}, nil
}

// Execute runs the job of the newest execution, and ends the execution as the
// job ends. If a hook crashes the job, the execution is aborted.
func (w *World) Execute(hooks ...sim.Hook) {
	all := w.Executions()
	execution := all[len(all)-1]
	in, err := states.ParseInput(execution.Name, []byte(execution.Input))
	if err != nil {
		panic(err) // not Fatal, since hooks call this from other goroutines
	}
	process := w.Start(hooks...)
	result, err := RunJob[json.RawMessage](process, in.Job, in.ID, in.Request)
	switch {
	case process.Crashed():
		w.Finish(execution.ARN, sim.Aborted, "")
	case err != nil:
		w.Finish(execution.ARN, sim.Failed, err.Error())
	default:
		w.Finish(execution.ARN, sim.Succeeded, string(result))
	}
}
