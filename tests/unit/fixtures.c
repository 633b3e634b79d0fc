#include "tests/unit/fixtures.h"

#include "format/support/file.h"
#include "format/support/staged.h"
#include "tests/unit/testing.h"

uint64_t random_word(void) {
    static uint64_t seed = 0x243f6a8885a308d3U;
    seed ^= seed << 13;
    seed ^= seed >> 7;
    seed ^= seed << 17;
    return seed;
}

uint64_t random_below(uint64_t limit) {
    return (random_word() >> 11) % limit;
}

uint8_t *exact_copy(struct bytes bytes) {
    uint8_t *copy = malloc(bytes.size ? bytes.size : 1);
    if (!copy)
        FAIL("%s", "out of memory");
    if (bytes.size)
        memcpy(copy, bytes.data, bytes.size);
    return copy;
}

void put_file(const char *path, struct bytes contents) {
    assert_succeeds(folder_make_parents(path, PRIVATE_FOLDER));
    assert_succeeds(staged_write_file(path, contents, STAGED_REPLACE | STAGED_WITHOUT_SYNC));
}

int enter_scratch_folder(void **state) {
    const char *parent = getenv("TMPDIR");
    char *path = NULL;
    assert_succeeds(text_format(&path, "%s/prof-test-XXXXXX", parent ? parent : "/tmp"));
    *state = path;
    return mkdtemp(path) ? chdir(path) : -1;
}

int leave_scratch_folder(void **state) {
    SCOPED(memory) char *path = *state;
    int failed = chdir("/");
    assert_succeeds(folder_remove(path));
    return failed;
}
