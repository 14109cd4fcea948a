//go:build linux

package pid1

import (
	"reflect"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// sigaction is the kernel's struct of that name.
type sigaction struct {
	handler, flags, restorer uintptr
	mask                     uint64
}

const (
	defaultHandler = 0
	ignoreHandler  = 1

	lastSignal = 64

	// C libraries keep these for themselves, and so Go leaves them alone.
	firstLibcSignal, lastLibcSignal = 32, 34
)

func swapAction(signal unix.Signal, action, old *sigaction) error {
	_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal),
		uintptr(unsafe.Pointer(action)), uintptr(unsafe.Pointer(old)), unsafe.Sizeof(sigaction{}.mask), 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}

// changeActions gives each signal the action that choose returns, if any.
func changeActions(choose func(signal unix.Signal, now sigaction) *sigaction) error {
	for signal := unix.Signal(1); signal <= lastSignal; signal++ {
		if signal == unix.SIGKILL || signal == unix.SIGSTOP {
			continue
		}
		var now sigaction
		if err := swapAction(signal, nil, &now); err != nil {
			return err
		}
		if next := choose(signal, now); next != nil {
			if err := swapAction(signal, next, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// resetSignals undoes what would outlive an exec: signals that ferry's caller
// ignored, as nohup does, or blocked.
func resetSignals() error {
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil); err != nil {
		return err
	}
	return changeActions(func(_ unix.Signal, now sigaction) *sigaction {
		if now.handler == ignoreHandler {
			return &sigaction{handler: defaultHandler}
		}
		return nil
	})
}

// ignoreSignals keeps any signal from inside from harming init, while its children still start with default actions.
//
// The two easy ways do not work. With os/signal, a queued SIGSEGV still crashes the runtime. With default
// actions, the kernel stops protecting process 1 whenever its main thread blocks signals, as it does to fork.
// So the signals that the runtime handles are set to be ignored without telling it, and it resets them in a
// child as usual. The others get an empty handler, which exec resets.
func ignoreSignals() error {
	var drop sigaction // takes its flags and restorer from a handler of the runtime's
	if err := swapAction(unix.SIGURG, nil, &drop); err != nil {
		return err
	}
	// The kernel calls the handler outside any goroutine, so it must do nothing but return. An empty
	// function of ours would gain a counter in a build for coverage. This empty method of the runtime does not.
	drop.handler = reflect.ValueOf((*runtime.TypeAssertionError).RuntimeError).Pointer()
	return changeActions(func(signal unix.Signal, now sigaction) *sigaction {
		switch {
		case signal == unix.SIGURG || signal == unix.SIGCHLD:
			return nil // harmless, and needed to preempt and to wait
		case now.handler == defaultHandler || firstLibcSignal <= signal && signal <= lastLibcSignal:
			return &drop
		default:
			return &sigaction{handler: ignoreHandler}
		}
	})
}
