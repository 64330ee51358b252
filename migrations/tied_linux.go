package migrations

import (
	"os/exec"
	"runtime"
	"syscall"
)

// runTied runs a command that dies with this process, so that it cannot go on beside the next run.
func runTied(cmd *exec.Cmd) error {
	runtime.LockOSThread() // the signal comes when the starting thread ends
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd.Run()
}
