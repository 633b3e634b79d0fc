/* Fuzz targets: any profile under many reports, and a valid profile under any options. */
#include "format/profile/schema.h"
#include "tests/fuzz/targets.h"
#include "tests/unit/fixtures.h"
#include "tests/unit/results.h"

static const char *const reports[] = {
    "",
    "-R summary",
    "-R summary --format=json",
    "-R top-down",
    "-R callstacks --inline-mode=off --format=csv",
    "-R gprof-cc --call-stack-mode=user-plus-one",
    "-R source",
    "-R asm",
    "-R timeline",
    "-R timeline --format=json --event=wall-time",
    "-R waits",
    "-R threads",
    "-R hw-events",
    "-R modules",
    "-R samples --format=csv",
    "--format=folded --call-stack-mode=user-only",
    "--format=pprof",
    "--format=html",
    "--format=html --event=wall-time",
    "--group-by=basic-block,source-line,cpu,container --time-filter=0.001:",
    "--group-by=kind,object,thread --event=wait-time --filter=stack~a",
    "--baseline=out --group-by=module,function",
    "out -R top-down",
    "--runtime-frames=all -R top-down",
    "--runtime-frames=off -R source",
};

struct error *run_numbered_report(const char *result, uint8_t choice) {
    SCOPED(memory) char *command = NULL;
    const char *options = reports[choice % COUNT_OF(reports)];
    must(text_format(&command, "%s%s%s", result, *options ? " " : "", options));
    return run_report(command, choice & 0x80 ? 100 : 0);
}

static void repair_checksums(uint8_t *file, size_t size) {
    for (size_t at = PROFILE_MAGIC_SIZE; at + SECTION_HEADER_SIZE <= size;) {
        uint8_t *header = file + at;
        at += SECTION_HEADER_SIZE;
        uint64_t body = bytes_load(header + 12, 8);
        if (body <= size - at)
            bytes_store(header + 20, 4, bytes_crc(0, (struct bytes){file + at, (size_t)body}));
        bytes_store(header + 24, 4, bytes_crc(0, (struct bytes){header, 24}));
        at = body <= size - at ? at + (size_t)body : size;
    }
}

/* The input's first byte picks a report, and the rest is the profile. A manifest without a checksum
 * goes with any profile. */
void fuzz_profile(struct bytes input) {
    if (input.size < 2)
        return;
    put_file("out/" MEMBER_MANIFEST,
             bytes_of_text("{\"format\":\"prof-result\",\"version\":1,\"events\":[{}]}"));
    SCOPED(buffer) struct buffer file = {0};
    buffer_put(&file, input.data + 1, input.size - 1);
    repair_checksums(file.data, file.size);
    put_file("out/" MEMBER_PROFILE, buffer_bytes(&file));
    error_destroy(run_numbered_report("out", input.data[0]));
}

/* glibc's regcomp() copies what is repeated, so repeats of repeats take any time and memory. */
static bool has_nested_repeats(struct bytes line) {
    size_t repeats = 0;
    for (size_t i = 0; i < line.size; i++)
        repeats += line.data[i] == '{' ? 4 : (size_t)(line.data[i] && strchr("+*\\", line.data[i]));
    return memchr(line.data, '~', line.size) && repeats > 3;
}

/* Each line is the number of an option, and its value. */
void fuzz_filters(struct bytes input) {
    static const char *const options[] = {
        "filter",   "time-filter", "group-by", "column",        "sort-desc", "function",  "event",
        "interval", "limit",       "report",   "csv-delimiter", "format",    "fail-above"};
    if (access("known", F_OK)) {
        build_known(MILLISECOND, HOSTILE);
        save_result("known", TABLE_END);
    }
    SCOPED(buffer) struct buffer command = {0};
    buffer_put_text(&command, "known");
    for (size_t at = 0, end = 0; at < input.size; at = end + 1) {
        for (end = at + 1; end < input.size && input.data[end] != '\n';)
            end++;
        struct bytes line = {input.data + at + 1, end - at - 1};
        if (has_nested_repeats(line))
            return;
        buffer_printf(&command, " --%s=", options[input.data[at] % COUNT_OF(options)]);
        /* A space would begin another option, which could name a file. */
        for (size_t i = 0; i < line.size; i++)
            buffer_put_fixed(&command, 1, line.data[i] == ' ' ? '\t' : line.data[i]);
    }
    error_destroy(run_report(buffer_text(&command), 0));
}
