package watch

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sfn"
	"github.com/aws/aws-sdk-go-v2/service/sfn/types"
)

// Machine is the stack's state machine. With no ARN, nothing is started.
type Machine struct {
	Client *sfn.Client
	ARN    string
}

// execution is what became of a name.
type execution struct {
	exists, running bool
	stopped         time.Time
}

func (m Machine) describe(ctx context.Context, name string) (execution, error) {
	if name == "" {
		return execution{}, nil
	}
	arn := strings.Replace(m.ARN, ":stateMachine:", ":execution:", 1) + ":" + name
	out, err := m.Client.DescribeExecution(ctx, &sfn.DescribeExecutionInput{ExecutionArn: &arn})
	if _, missing := errors.AsType[*types.ExecutionDoesNotExist](err); missing {
		return execution{}, nil
	} else if err != nil {
		return execution{}, err
	}
	return execution{true, out.Status == types.ExecutionStatusRunning, aws.ToTime(out.StopDate)}, nil
}

// start runs a job under a name, unless that name has been used.
func (m Machine) start(ctx context.Context, name, job string) error {
	input := `{"job":"` + job + `"}`
	_, err := m.Client.StartExecution(ctx, &sfn.StartExecutionInput{StateMachineArn: &m.ARN, Name: &name, Input: &input})
	if _, taken := errors.AsType[*types.ExecutionAlreadyExists](err); taken {
		return nil
	}
	return err
}
