package main

/*
#cgo pkg-config: tenport
#include <tenport.h>
*/
import "C"

import "runtime"

// Error is a failed call's status and message.
type Error struct {
	Status  C.tenport_status_t
	Message string
}

func (e *Error) Error() string { return e.Message }

// call makes a call that can fail.
//
// The last error belongs to the operating system's thread. Between two calls to C, Go may move a goroutine to another
// thread, or let another goroutine fail on this one. The lock prevents both until the message has been copied.
func call(function func() C.tenport_status_t) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if status := function(); status != C.TENPORT_OK {
		return &Error{status, C.GoString(C.tenport_last_error())}
	}
	return nil
}
