// Counts the Collatz steps of all numbers below LIMIT in goroutines, and prints the sum. The
// collections make the runtime preempt them with signals.
package main

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
)

const workers = 8

//go:noinline
func count_steps(number int) (steps int) {
	for ; number > 1; steps++ {
		if number%2 == 1 {
			number = 3*number + 1
		} else {
			number /= 2
		}
	}
	return
}

func main() {
	limit, _ := strconv.Atoi(os.Args[1])
	sums := make(chan int)
	for first := 1; first <= workers; first++ {
		go func(number int) {
			sum := 0
			for ; number < limit; number += workers {
				sum += count_steps(number)
			}
			runtime.GC()
			sums <- sum
		}(first)
	}
	total := 0
	for i := 0; i < workers; i++ {
		total += <-sums
	}
	fmt.Println(total)
}
