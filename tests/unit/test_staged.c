/* Files and folders that appear whole or not at all. */
#include "format/support/staged.h"
#include "tests/unit/fixtures.h"
#include "tests/unit/testing.h"

#include <sys/stat.h>

static void assert_entry_count(size_t count) {
    SCOPED(text_list) text_list names = {0};
    assert_succeeds(folder_list(".", &names));
    assert_int_equal(names.count, count);
}

static void assert_file(const char *path, const char *text, unsigned mode) {
    SCOPED(buffer) struct buffer contents = {0};
    assert_succeeds(file_read(path, 100, &contents));
    assert_string_equal(buffer_text(&contents), text);
    struct stat status = {0};
    assert_int_equal(stat(path, &status), 0);
    assert_int_equal(status.st_mode & 0777, mode);
}

TEST(a_file_is_replaced_only_on_request) {
    assert_succeeds(staged_write_file("file", bytes_of_text("one"), STAGED_KEEP_EXISTING));
    assert_fails_with(staged_write_file("file", bytes_of_text("two"), STAGED_KEEP_EXISTING),
                      "cannot create file: File exists; remove it or choose another name");
    assert_file("file", "one", PRIVATE_FILE);
    assert_int_equal(chmod("file", 0640), 0);
    assert_succeeds(staged_write_file("file", bytes_of_text("three"), STAGED_REPLACE));
    assert_file("file", "three", 0640);
    assert_entry_count(1);
}

static void build_folder(struct staged *staged) {
    SCOPED(memory) char *path = NULL;
    assert_succeeds(staged_create_folder(staged, "folder"));
    assert_succeeds(text_format(&path, "%s/file", staged->path));
    assert_succeeds(staged_write_file(path, bytes_of_text("inner"), STAGED_WITHOUT_SYNC));
    assert_int_equal(access("folder", F_OK), -1);
}

TEST(a_folder_appears_only_when_committed) {
    SCOPED(staged) struct staged staged = {0};
    build_folder(&staged);
    staged_cleanup(&staged);
    assert_entry_count(0);
    build_folder(&staged);
    assert_succeeds(staged_commit(&staged, STAGED_KEEP_EXISTING));
    staged_cleanup(&staged);
    assert_file("folder/file", "inner", PRIVATE_FILE);
    assert_entry_count(1);
}

TEST(a_missing_folder_is_named_with_a_cure) {
    assert_fails_with(staged_write_file("absent/file", bytes_of_text(""), STAGED_REPLACE),
                      "absent/file: No such file or directory; choose a folder");
    assert_entry_count(0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_SCRATCH_FOLDER(a_file_is_replaced_only_on_request),
        IN_SCRATCH_FOLDER(a_folder_appears_only_when_committed),
        IN_SCRATCH_FOLDER(a_missing_folder_is_named_with_a_cure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
