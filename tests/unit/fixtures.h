/* What several unit tests build their inputs with. Nothing here knows the result format. */
#pragma once

#include "format/support/bytes.h"

/* A view of the listed bytes. */
#define BYTES(...)                                                                                 \
    ((struct bytes){(const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__})})

/* The same numbers in every run of a test program. */
uint64_t random_word(void);
uint64_t random_below(uint64_t limit);

/* A copy with nothing after it, so that a sanitizer sees any read past its end. To be freed. */
uint8_t *exact_copy(struct bytes bytes);

/* Makes the folders on the way too. */
void put_file(const char *path, struct bytes contents);

/* Set-up and tear-down that run a test in an empty current directory. `state` is its path. */
int enter_scratch_folder(void **state);
int leave_scratch_folder(void **state);
#define IN_SCRATCH_FOLDER(test)                                                                    \
    cmocka_unit_test_setup_teardown(test, enter_scratch_folder, leave_scratch_folder)
