/* A small program to profile: two threads that sort, search and hash for about a second. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define APART __attribute__((noinline))

#ifndef ROUNDS
#define ROUNDS 12
#endif

enum {
    KEYS = 200000
};

static uint32_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 32);
}

static int compare_keys(const void *left, const void *right) {
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

APART static void build_index(uint32_t *keys, uint64_t *state) {
    for (size_t i = 0; i < KEYS; i++)
        keys[i] = next_random(state) % (4 * KEYS);
    qsort(keys, KEYS, sizeof *keys, compare_keys);
}

APART static uint64_t answer_queries(const uint32_t *keys, uint64_t *state) {
    uint64_t found = 0;
    for (size_t i = 0; i < KEYS; i++) {
        uint32_t key = next_random(state) % (4 * KEYS);
        found += bsearch(&key, keys, KEYS, sizeof *keys, compare_keys) != NULL;
    }
    return found;
}

APART static uint64_t checksum(const uint32_t *keys) {
    uint64_t sum = 0;
    for (size_t i = 0; i < (size_t)32 * KEYS; i++)
        sum = (sum ^ keys[i % KEYS]) * 1099511628211U;
    return sum;
}

static void *serve(void *argument) {
    uint64_t *state = argument;
    uint32_t *keys = malloc(KEYS * sizeof *keys);
    for (int round = 0; keys && round < ROUNDS; round++) {
        build_index(keys, state);
        *state += answer_queries(keys, state);
        *state += checksum(keys);
    }
    free(keys);
    return NULL;
}

int main(void) {
    uint64_t states[2] = {1, 2};
    pthread_t helper;
    if (pthread_create(&helper, NULL, serve, &states[1]))
        return 1;
    serve(&states[0]);
    pthread_join(helper, NULL);
    printf("demo: checksum %016llx\n", (unsigned long long)(states[0] ^ states[1]));
    return 0;
}
