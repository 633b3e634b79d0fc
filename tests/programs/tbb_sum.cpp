// Counts the Collatz steps of all numbers below LIMIT with TBB, and prints the sum.
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <tbb/blocked_range.h>
#include <tbb/parallel_reduce.h>
#include <unistd.h>

extern "C" __attribute__((noinline)) long count_steps(long number) {
    long steps = 0;
    for (; number > 1; steps++)
        number = number % 2 ? 3 * number + 1 : number / 2;
    return steps;
}

int main(int argc, char **argv) {
    usleep(10000); // one certain wait, since the pool may spin and never block
    tbb::blocked_range<long> all(1, argc > 1 ? std::atol(argv[1]) : 1);
    auto add = [](const tbb::blocked_range<long> &part, long sum) {
        for (long number = part.begin(); number < part.end(); number++)
            sum += count_steps(number);
        return sum;
    };
    std::printf("%ld\n", tbb::parallel_reduce(all, 0L, add, std::plus<long>()));
}
