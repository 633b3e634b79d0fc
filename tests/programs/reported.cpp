// Gives reports something of everything: recursion, inlining, a very long name, more functions
// than a text report shows, and a thread whose name is argv[1]. Of the CPU time, that thread takes
// three fifths, and the main thread the rest.
#include <map>
#include <pthread.h>
#include <string>
#include <thread>
#include <time.h>
#include <vector>

static thread_local volatile unsigned long sink;

static double cpu_seconds() {
    timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

__attribute__((always_inline)) static inline void burn(double seconds) {
    for (double end = cpu_seconds() + seconds; cpu_seconds() < end;)
        for (unsigned long i = 0; i < 200000; i++)
            sink = sink * 31 + i;
}

__attribute__((noipa)) void descend(int depth) {
    if (depth)
        descend(depth - 1);
    else
        burn(0.6);
    sink = sink + 1;
}

template <class Index, int Stage> struct pipeline_with_a_rather_long_name {
    __attribute__((noipa)) static void run() {
        burn(0.016);
        if constexpr (Stage > 1)
            pipeline_with_a_rather_long_name<Index, Stage - 1>::run();
        sink = sink + 1;
    }
};

int main(int argc, char **argv) {
    std::thread worker([&] {
        pthread_setname_np(pthread_self(), argc > 1 ? argv[1] : "worker");
        descend(5);
    });
    pipeline_with_a_rather_long_name<std::map<std::string, std::vector<std::string>>, 25>::run();
    worker.join();
}
