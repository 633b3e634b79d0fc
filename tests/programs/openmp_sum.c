/* Counts the Collatz steps of all numbers below LIMIT with OpenMP, and prints the sum. Between its
 * parallel loops, one thread counts alone while the other spins. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

__attribute__((noinline)) static long count_steps(long number) {
    long steps = 0;
    for (; number > 1; steps++)
        number = number % 2 ? 3 * number + 1 : number / 2;
    return steps;
}

int main(int argc, char **argv) {
    usleep(10000); /* one certain wait, since the team may spin and never block */
    long limit = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
    long sum = 0;
    for (long first = 0; first < limit; first += 2000) {
        for (long number = first; number < first + 500; number++)
            sum += count_steps(number);
#pragma omp parallel for reduction(+ : sum) num_threads(2)
        for (long number = first + 500; number < first + 2000; number++)
            sum += count_steps(number);
    }
    printf("%ld\n", sum);
    return 0;
}
