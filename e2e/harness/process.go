//go:build e2e

package harness

import (
	"bytes"
	_ "embed"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"sync"
	"time"
)

//go:embed moto_server.py
var motoServer string

// process is a program that runs until it is killed.
type process struct {
	cmd   *exec.Cmd
	ended chan struct{}
}

func launch(cmd *exec.Cmd, output *outputBuffer) (*process, error) {
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = output, output, time.Second
	dieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{cmd, make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		close(p.ended)
	}()
	return p, nil
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.ended
}

func (p *process) alive() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

// outputBuffer gathers the output of several processes.
type outputBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (t *outputBuffer) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.buf.Write(p)
}

func (t *outputBuffer) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.buf.String()
}

func (w *World) startDynamoDB() (string, error) {
	return w.startServer("dynamodb-local", nil, "-inMemory", "-sharedDb", "-disableTelemetry", "-port")
}

func (w *World) startMoto() (string, error) {
	// moto's interpreter looks for Lambda and S3 on localhost at MOTO_PORT.
	_, gatewayPort, _ := net.SplitHostPort(w.gateway.Listener.Addr().String())
	url, err := w.startServer("python", []string{"MOTO_PORT=" + gatewayPort}, "-c", motoServer, "-H", "127.0.0.1", "-p")
	if err != nil {
		return "", err
	}
	return url, post(url+"/moto-api/config", `{"stepfunctions":{"execute_state_machine":true}}`)
}

// startServer runs a tool with a free port as its last argument, and waits until it listens.
func (w *World) startServer(name string, env []string, args ...string) (string, error) {
	probe, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	address := probe.Addr().String()
	_ = probe.Close()

	cmd := exec.Command(Tool(name), append(args, strings.TrimPrefix(address, "127.0.0.1:"))...)
	cmd.Dir, cmd.Env = w.scratch, append(w.Environ(), env...)
	var output outputBuffer
	server, err := launch(cmd, &output)
	if err != nil {
		return "", err
	}
	w.servers.Store(name, server)
	for deadline := time.Now().Add(waitLimit); server.alive() && time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if conn, err := net.Dial("tcp", address); err == nil {
			return "http://" + address, conn.Close()
		}
	}
	return "", fmt.Errorf("%s did not start:\n%s", name, &output)
}
