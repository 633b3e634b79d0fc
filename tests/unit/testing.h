/* cmocka, and assertions for the error convention. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "format/support/error.h"

#include <string.h>

#define TEST(name) static void name(__attribute__((unused)) void **state)

/* cmocka's failures do not return, but its header does not say so. */
#define FAIL(...)                                                                                  \
    do {                                                                                           \
        fail_msg(__VA_ARGS__);                                                                     \
        abort();                                                                                   \
    } while (0)

#define assert_succeeds(call)                                                                      \
    do {                                                                                           \
        struct error *error_ = (call);                                                             \
        if (error_)                                                                                \
            FAIL("%s", error_->message);                                                           \
    } while (0)

/* The call must fail with a message that contains `part`. */
#define assert_fails_with(call, part)                                                              \
    do {                                                                                           \
        struct error *error_ = (call);                                                             \
        if (!error_ || !strstr(error_->message, part))                                             \
            FAIL("wanted \"%s\", got \"%s\"", part, error_ ? error_->message : "success");         \
        error_destroy(error_);                                                                     \
    } while (0)
