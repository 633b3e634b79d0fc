// Spends half its time in C under Go, and half in Go under C under Go.
package main

// void c_outer(void);
// void c_calls_back(void);
import "C"

var sink uint64

//export goCallback
func goCallback() {
	spin()
}

//go:noinline
func spin() {
	value := sink
	for i := 0; i < 2000000; i++ {
		value = value*value + 1
	}
	sink = value
}

//go:noinline
func enterC() {
	C.c_outer()
	C.c_calls_back()
}

func main() {
	for i := 0; i < 150; i++ {
		enterC()
	}
}
