/* Replays the inputs with which fuzzing once found a fault, tests/fuzz/findings/TARGET-WHAT, and
 * the recorded memory of runtimes. */
#include "format/support/console.h"
#include "format/support/file.h"
#include "tests/fuzz/recording.h"
#include "tests/fuzz/targets.h"
#include "tests/unit/fixtures.h"
#include "tests/unit/testing.h"

static char *folder;
static char *recordings;

/* A target aborts if an invariant is violated, and a sanitizer catches memory errors. */
TEST(no_finding_is_a_fault_now) {
    SCOPED(text_list) text_list names = {0};
    assert_succeeds(folder_list(folder, &names));
    assert_true(names.count);
    for (size_t i = 0; i < names.count; i++) {
        SCOPED(memory) char *path = NULL;
        SCOPED(mapped_file) struct mapped_file file = {0};
        assert_succeeds(text_format(&path, "%s/%s", folder, names.items[i]));
        assert_succeeds(file_map(path, &file));
        SCOPED(memory) uint8_t *input = exact_copy(mapped_file_bytes(&file));
        print_message("%s\n", names.items[i]);
        names.items[i][strcspn(names.items[i], "-")] = 0;
        fuzz_target *target = fuzz_find(names.items[i]);
        if (!target)
            FAIL("there is no target %s", names.items[i]);
        target((struct bytes){input, file.size});
        assert_succeeds(folder_remove("out"));
    }
}

/* The innermost frames of the programs in tests/programs/, without the line of the last. */
static const struct {
    const char *file;
    const char *frames;
    size_t samples; /* that have them; the JVM's first thread runs no Java */
} known[] = {
    {"python-debian.gz",
     "<module> recorded.py:26;outer recorded.py:22;Mill.middle recorded.py:17;"
     "généré recorded.py:12;hot recorded.py:",
     6},
    {"openjdk-debian.gz",
     "Recorded.main Recorded.java:24;Recorded$$Lambda.run :0;Recorded.lambda$main$0 "
     "Recorded.java:22;"
     "Recorded.outer Recorded.java:18;Recorded$Mill.middle Recorded.java:13;Recorded.hot "
     "Recorded.java:",
     5},
    {"nodejs-debian.gz",
     "(anonymous) recorded.js:27;outer recorded.js:22;généré recorded.js:16;middle recorded.js:10;"
     "hot recorded.js:",
     6},
};

TEST(recorded_memory_gives_the_known_frames) {
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        SCOPED(memory) char *path = NULL;
        SCOPED(buffer) struct buffer recording = {0};
        SCOPED(buffer) struct buffer text = {0};
        assert_succeeds(text_format(&path, "%s/%s", recordings, known[i].file));
        recording_load(path, &recording);
        recording_replay(buffer_bytes(&recording), NULL, &text);
        const char *frames = buffer_text(&text);
        size_t found = 0;
        for (const char *at = frames; (at = strstr(at, known[i].frames)); found++) {
            at += strlen(known[i].frames);
            assert_true(text_starts_with(at + strspn(at, "0123456789"), ";\n"));
        }
        if (found != known[i].samples || strstr(frames, "[gap]"))
            FAIL("%s gives other frames. If the reader needs more memory than it did, run make "
                 "recordings.\n%s",
                 known[i].file, frames);
    }
}

int main(void) {
    console_start("replay", true);
    if (!(folder = realpath("tests/fuzz/findings", NULL)) ||
        !(recordings = realpath("tests/fuzz/recordings", NULL)) ||
        setenv("FUZZ_RECORDINGS", recordings, true))
        FAIL("%s", "cannot find tests/fuzz/; run this from the top of the tree");
    const struct CMUnitTest tests[] = {IN_SCRATCH_FOLDER(no_finding_is_a_fault_now),
                                       cmocka_unit_test(recorded_memory_gives_the_known_frames)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
