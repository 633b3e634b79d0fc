#include "tests/fuzz/targets.h"

#include "format/support/array.h"

#include <stdio.h>
#include <sys/param.h>

static const struct {
    const char *name;
    fuzz_target *run;
} targets[] = {
    {"cfi", fuzz_cfi},         {"code", fuzz_code},       {"elf", fuzz_elf},
    {"filters", fuzz_filters}, {"go", fuzz_go},           {"jit", fuzz_jit},
    {"jitdump", fuzz_jitdump}, {"lines", fuzz_lines},     {"manifest", fuzz_manifest},
    {"perf", fuzz_perf},       {"profile", fuzz_profile}, {"trace", fuzz_trace},
    {"python", fuzz_python},   {"hotspot", fuzz_hotspot}, {"v8", fuzz_v8},
};

fuzz_target *fuzz_find(const char *name) {
    for (size_t i = 0; i < COUNT_OF(targets); i++)
        if (!strcmp(name, targets[i].name))
            return targets[i].run;
    return NULL;
}

void must(struct error *error) {
    if (!error)
        return;
    (void)fprintf(stderr, "%s\n", error->message);
    abort();
}

struct bytes take_part(struct cursor *input) {
    uint64_t size = cursor_u32(input);
    return cursor_bytes(input, MIN(size, cursor_left(input)));
}
