// Prepares a weight through cgo, and is called back when it has reached a device. pkg-config must find tenport.
//
//	go run .
package main

/*
#include <stdlib.h>
#include <tenport.h>

extern void onUploaded(void *user_data, tenport_status_t status, char *message);
*/
import "C"

import (
	"fmt"
	"log"
	"runtime/cgo"
	"unsafe"
)

// must ends the program if a call fails.
func must(function func() C.tenport_status_t) {
	if err := call(function); err != nil {
		log.Fatal(err)
	}
}

func dtype(name string) (parsed C.tenport_dtype_t) {
	text := C.CString(name)
	defer C.free(unsafe.Pointer(text))
	must(func() C.tenport_status_t { return C.tenport_dtype_parse(text, &parsed) })
	return parsed
}

// It may run on one of the library's threads, and is given its message, so it needs no lock.
//
//export onUploaded
func onUploaded(userData unsafe.Pointer, status C.tenport_status_t, message *C.char) {
	handle := *(*cgo.Handle)(userData)
	defer handle.Delete()
	handle.Value().(chan Error) <- Error{status, C.GoString(message)}
}

func main() {
	values := make([]float32, 32*8*3*3)
	for i := range values {
		values[i] = float32(i % 7)
	}
	desc := C.tenport_desc_t{struct_size: C.sizeof_tenport_desc_t, dtype: dtype("float32"), rank: 4}
	copy(desc.shape[:], []C.int64_t{32, 8, 3, 3})
	options := C.tenport_conv_options_t{struct_size: C.sizeof_tenport_conv_options_t, dtype: dtype("bfloat8_b")}

	// This call copies the values. tenport_tensor_wrap would keep their address, which Go allows only while it is pinned.
	var weight, prepared, uploaded *C.tenport_tensor_t
	data, size := unsafe.Pointer(&values[0]), C.size_t(4*len(values))
	must(func() C.tenport_status_t { return C.tenport_tensor_create(&desc, data, size, &weight) })
	defer C.tenport_tensor_release(weight)
	must(func() C.tenport_status_t { return C.tenport_conv_prepare_weights(weight, 8, &options, &prepared) })
	defer C.tenport_tensor_release(prepared)

	var context *C.tenport_context_t
	must(func() C.tenport_status_t { return C.tenport_context_create_host(nil, &context) })
	defer C.tenport_context_release(context)
	must(func() C.tenport_status_t { return C.tenport_context_upload(context, prepared, 0, nil, &uploaded, nil) })
	defer C.tenport_tensor_release(uploaded)

	// C may keep no pointer to the channel, so it gets a handle in memory of its own, which the library frees.
	done, userData := make(chan Error, 1), C.malloc(C.sizeof_uintptr_t)
	*(*cgo.Handle)(userData) = cgo.NewHandle(done)
	callback, free := C.tenport_event_callback_t(C.onUploaded), C.tenport_destructor_t(C.free)
	must(func() C.tenport_status_t {
		return C.tenport_event_add_callback(C.tenport_tensor_ready(uploaded), callback, userData, free)
	})
	outcome := <-done
	if outcome.Status != C.TENPORT_OK {
		log.Fatal(&outcome)
	}
	fmt.Printf("prepared %d bytes; the upload called back with status %d\n", C.tenport_tensor_byte_size(prepared), outcome.Status)
}
