// Many goroutines fail at once, each with a message of its own. It is built with examples/go/errors.go.
package main

/*
#include <stdlib.h>
#include <tenport.h>
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"
)

const goroutines, rounds = 64, 2000

// naiveCall is call without the lock.
func naiveCall(function func() C.tenport_status_t) error {
	if function() == C.TENPORT_OK {
		return nil
	}
	return errors.New(C.GoString(C.tenport_last_error()))
}

func countWrongMessages(call func(func() C.tenport_status_t) error) int64 {
	var wrong atomic.Int64
	var all sync.WaitGroup
	for id := range goroutines {
		all.Add(1)
		go func() {
			defer all.Done()
			own := fmt.Sprintf("dtype_of_%d_alone", id)
			name := C.CString(own)
			defer C.free(unsafe.Pointer(name))
			var dtype C.tenport_dtype_t
			for range rounds {
				err := call(func() C.tenport_status_t {
					// The scheduler may switch here by itself, but rarely does.
					defer runtime.Gosched()
					return C.tenport_dtype_parse(name, &dtype)
				})
				if err == nil || !strings.Contains(err.Error(), own) {
					wrong.Add(1)
				}
			}
		}()
	}
	all.Wait()
	return wrong.Load()
}

func main() {
	naive, locked := countWrongMessages(naiveCall), countWrongMessages(call)
	fmt.Printf("  of %d failures, %d got a wrong message without the lock, and %d with it\n", goroutines*rounds, naive, locked)
	if naive == 0 || locked != 0 {
		os.Exit(1)
	}
}
