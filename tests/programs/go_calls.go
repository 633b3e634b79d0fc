// Spends its time in one known place, which its argument chooses.
package main

import (
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"
	"unsafe"
)

var budget = 500 * time.Millisecond

var sink uint64

func busy() bool {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err)
	}
	return time.Duration(usage.Utime.Nano()+usage.Stime.Nano()) < budget
}

func mix(value uint64) uint64 {
	return ((value*value+1)*value+3)*value*value*value + 7 // the hot line
}

type Mill struct{ state uint64 }

//go:noinline
func (mill *Mill) Grind(rounds int) {
	value := mill.state
	for i := 0; i < rounds; i++ {
		value = mix(value) // the inlined call
	}
	mill.state = value
}

//go:noinline
func drive[Count ~int](mill *Mill, rounds Count) {
	for busy() {
		mill.Grind(int(rounds))
	}
}

type tree struct{ left, right *tree }

//go:noinline
func grow(depth int) *tree {
	if depth == 0 {
		return &tree{}
	}
	return &tree{grow(depth - 1), grow(depth - 1)}
}

// A new goroutine has a small stack, which this makes the runtime move.
//
//go:noinline
func descend(depth int) *tree {
	if depth == 0 {
		return grow(11)
	}
	return &tree{left: descend(depth - 1)}
}

func churn() {
	budget *= 4
	kept := grow(14)
	for busy() {
		var group sync.WaitGroup
		for i := 0; i < 16; i++ {
			group.Add(1)
			go func() {
				defer group.Done()
				runtime.Gosched()
				runtime.KeepAlive(descend(60))
			}()
		}
		group.Wait()
	}
	runtime.KeepAlive(kept)
}

//go:noinline
func watchClock() {
	for busy() {
		for i := 0; i < 10000; i++ {
			sink += uint64(time.Now().Nanosecond())
		}
	}
}

// Alarms go to the first thread, and the runtime's handler ignores them.
//
//go:noinline
func endureAlarms() {
	// Only one sample in some hundreds falls into the handler.
	budget *= 6
	often := [2]syscall.Timeval{{Usec: 70}, {Usec: 70}}
	_, _, problem := syscall.Syscall(syscall.SYS_SETITIMER, 0, uintptr(unsafe.Pointer(&often)), 0)
	if problem != 0 {
		panic(problem)
	}
	for busy() {
		for i := 0; i < 1000000; i++ {
			sink = sink*sink + 1
		}
	}
}

func init() {
	runtime.LockOSThread()
}

func main() {
	switch os.Args[1] {
	case "grind":
		drive(&Mill{}, 1000000)
	case "churn":
		churn()
	case "clock":
		watchClock()
	case "alarms":
		endureAlarms()
	}
	os.Stdout.WriteString("a text that only the program's data holds\n")
}
