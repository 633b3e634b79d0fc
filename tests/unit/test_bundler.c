/* The files that this process has mapped, opened once and bundled into one result after another. */
#include "collect/bundle/bundle.h"
#include "collect/modules/modules.h"
#include "collect/system/procfs.h"
#include "format/support/file.h"
#include "tests/unit/fixtures.h"
#include "tests/unit/testing.h"

struct tracking {
    struct tracker tracker;
    struct module_table *modules;
    struct bundler *bundler; /* of the current result, or NULL */
    size_t removed;
};

static void on_identified(void *context, struct tracked_module *module) {
    struct tracking *tracking = context;
    if (tracking->bundler)
        bundler_note_identified(tracking->bundler, module);
}

static void on_removed(void *context, const struct tracked_module *module) {
    struct tracking *tracking = context;
    tracking->removed++;
    if (tracking->bundler)
        bundler_note_removed(tracking->bundler, module);
}

/* Maps only the test program itself. */
static struct tracked_process *track_this_process(struct tracking *tracking) {
    uint32_t pid = (uint32_t)getpid();
    struct tracked_process *process = NULL;
    SCOPED(proc_maps) struct proc_maps maps = {0};
    assert_succeeds(module_table_create(
        (struct module_listener){on_identified, on_removed, tracking}, &tracking->modules));
    assert_succeeds(tracker_start_process(&tracking->tracker, pid, NULL, "test", 0, &process));
    assert_succeeds(proc_read_maps(pid, &maps));
    for (size_t i = 0; i < maps.mappings.count; i++) {
        const struct raw_mapping *mapping = &maps.mappings.items[i];
        if ((uintptr_t)on_removed - mapping->start < mapping->size)
            assert_succeeds(module_table_map(tracking->modules, process, pid, mapping, 0));
    }
    assert_int_equal(process->space.count, 1);
    return process;
}

static void tracking_cleanup(struct tracking *tracking) {
    tracker_cleanup(&tracking->tracker);
    module_table_destroy(tracking->modules);
}

/* Checks the last record of the program's module against the file that the result has. */
static void assert_bundled(const struct chunk_draft *draft, const char *directory, bool has_file) {
    struct trace_module module = {0};
    struct cursor cursor =
        cursor_over((struct bytes){draft->contents.data, draft->header.state_size});
    for (struct trace_record record; record_next(&cursor, &record);)
        if (record.type == RECORD_MODULE)
            module = record.module;
    if (!module.id)
        FAIL("%s has no module", directory);
    assert_string_equal(module.problem, "");
    assert_string_not_equal(module.identity, "");
    assert_int_equal(*module.bundled != 0, has_file);
    if (!has_file)
        return;
    SCOPED(memory) char *path = NULL;
    SCOPED(mapped_file) struct mapped_file file = {0};
    assert_succeeds(text_format(&path, "%s/%s", directory, module.bundled));
    assert_succeeds(file_map(path, &file));
    assert_int_equal(file.size, module.bundled_size);
    assert_int_equal(bytes_crc(0, mapped_file_bytes(&file)), module.bundled_crc);
}

static struct error *discard(void *context, struct buffer *records) {
    (void)context;
    buffer_cleanup(records);
    return NULL;
}

/* Records one sample of the program, and returns the size of what was bundled. */
static uint64_t write_result(struct tracking *tracking, const struct tracked_process *process,
                             const char *directory, enum bundle mode) {
    SCOPED(recorder) struct recorder recorder;
    recorder_init(&recorder, &tracking->tracker, (struct recorder_hooks){0});
    assert_succeeds(bundler_create(&recorder, directory, mode, (struct symbol_output){discard},
                                   &tracking->bundler));
    assert_succeeds(recorder_add_sample(&recorder, LIST_FIRST(&process->threads),
                                        &(struct sample_header){0},
                                        &(struct raw_sample){.address = (uintptr_t)on_removed}));
    while (module_table_is_busy(tracking->modules))
        assert_succeeds(module_table_wait(tracking->modules));
    assert_succeeds(bundler_wait(tracking->bundler));
    struct chunk_draft draft;
    assert_succeeds(recorder_take_chunk(&recorder, &draft));
    assert_bundled(&draft, directory, mode != BUNDLE_NONE);
    buffer_cleanup(&draft.contents);
    uint64_t bytes = bundler_bytes(tracking->bundler);
    bundler_destroy(TAKE(tracking->bundler));
    return bytes;
}

TEST(each_result_gets_its_own_copy_of_a_tracked_file) {
    SCOPED(tracking) struct tracking tracking = {0};
    struct tracked_process *process = track_this_process(&tracking);
    struct stat program;
    assert_int_equal(stat(process->space.items[0].module->record.path, &program), 0);
    assert_in_range(write_result(&tracking, process, "first", BUNDLE_TABLES), 1,
                    (uint64_t)program.st_size - 1);
    assert_int_equal(write_result(&tracking, process, "second", BUNDLE_BINARIES), program.st_size);
    assert_int_equal(write_result(&tracking, process, "third", BUNDLE_NONE), 0);

    /* No bundler has kept a reference, so the module goes at the second sweep without a mapping. */
    module_table_sweep(tracking.modules);
    address_space_cleanup(&process->space);
    module_table_sweep(tracking.modules);
    assert_int_equal(tracking.removed, 0);
    module_table_sweep(tracking.modules);
    assert_int_equal(tracking.removed, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_SCRATCH_FOLDER(each_result_gets_its_own_copy_of_a_tracked_file)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
