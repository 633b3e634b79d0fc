/* The parts of the HotSpot reader that need no JVM: names, and built code and counters. */
#include "collect/runtimes/hotspot/hotspot.h"
#include "collect/runtimes/hotspot/names.h"
#include "collect/runtimes/hotspot/sites.h"
#include "format/support/scope.h"
#include "tests/unit/testing.h"

static void assert_names(const char *class_name, const char *signature, const char *expected) {
    struct java_method_names names = {bytes_of_text(class_name), bytes_of_text("run"),
                                      bytes_of_text(signature), bytes_of_text("A.java")};
    SCOPED(buffer) struct buffer text = {0};
    java_put_full_name(&text, &names);
    buffer_put_text(&text, " ");
    java_put_source_file(&text, &names);
    assert_string_equal(buffer_text(&text), expected);
}

TEST(names_are_those_of_the_source) {
    assert_names("A", "()V", "A.run() A.java");
    assert_names("a/b/A$B", "([[Ljava/lang/String;Z[J)I",
                 "a.b.A$B.run(java.lang.String[][], boolean, long[]) a/b/A.java");
    assert_names("\xed\xa0\x81\xed\xb0\x80", "()V", "\xf0\x90\x90\x80.run() A.java");
    assert_names("A", "(La", "A.run(a) A.java");
    assert_names("A", "([", "A.run() A.java");
}

TEST(generated_classes_have_the_same_name_in_each_run) {
    assert_names("A$$Lambda$14", "()V", "A$$Lambda.run() A.java");
    assert_names("A$$Lambda$14+0x0000000800c01234", "()V", "A$$Lambda.run() A.java");
    assert_names("A$$Lambda+0x00007f0000001000", "()V", "A$$Lambda.run() A.java");
    assert_names("a/$Proxy12", "()V", "a.$Proxy.run() a/A.java");
    assert_names("A$1", "()V", "A$1.run() A.java");
    assert_names("Base64", "()V", "Base64.run() A.java");
}

/* ---- A target whose memory is one array */

enum {
    START = 0x10000
};

static uint8_t target[1 << 14];

static size_t fetch(void *context, const struct target_range *ranges, size_t count, void *out) {
    (void)context;
    size_t done = 0;
    for (const struct target_range *range = ranges; range < ranges + count; range++) {
        if (range->address < START || range->address + range->size > START + sizeof target)
            break;
        memcpy((uint8_t *)out + done, target + (range->address - START), range->size);
        done += range->size;
    }
    return done;
}

DEFINE_SCOPED(target_memory)

static struct target_memory *begin(void) {
    struct target_memory *memory = NULL;
    assert_succeeds(target_memory_create(&memory));
    target_memory_begin(memory, (struct memory_source){fetch}, 0, (struct bytes){0});
    return memory;
}

struct line {
    const char *code; /* one instruction, without zero bytes */
    struct frame_rule rule;
};

static void assert_rules(struct blob blob, const struct line *lines) {
    char *end = (char *)target;
    memset(target, 0, sizeof target);
    for (const struct line *line = lines; line->code; line++)
        end = stpcpy(end, line->code);
    blob.code_start = START;
    blob.code_end = START + (uint64_t)(end - (char *)target);
    SCOPED(target_memory) struct target_memory *memory = begin();
    struct jvm jvm = {.memory = memory};
    for (uint64_t pc = START; lines->code; pc += strlen(lines++->code)) {
        struct frame_rule rule = frame_rule_at(&jvm, &blob, pc);
        if (rule.base != lines->rule.base || rule.offset != lines->rule.offset)
            FAIL("at byte %d: register %d + %d", (int)(pc - START), rule.base, rule.offset);
    }
}

TEST(a_method_has_a_rule_at_each_instruction) {
    assert_rules((struct blob){.kind = BLOB_COMPILED, .frame_size = 48, .body_start = START + 5},
                 (const struct line[]){{"\x55", {BASE_SP, 8}},              /* push rbp */
                                       {"\x48\x83\xec\x20", {BASE_SP, 16}}, /* sub rsp, 32 */
                                       {"\x50", {BASE_SP, 48}},             /* push rax */
                                       {"\x58", {BASE_SP, 56}},             /* pop rax */
                                       {"\x75\xfc", {BASE_SP, 48}},         /* jne back */
                                       {"\x48\x83\xc4\x20", {BASE_SP, 48}}, /* add rsp, 32 */
                                       {"\x5d", {BASE_SP, 16}},             /* pop rbp */
                                       {"\x49\x3b\x67\x28", {BASE_SP, 8}},  /* cmp rsp, poll */
                                       {"\xc3", {BASE_SP, 8}},              /* ret */
                                       {"\xeb\xfe", {BASE_SP, 48}},         /* an endless loop */
                                       {NULL}});
}

TEST(a_stub_that_aligns_sp_goes_by_fp) {
    assert_rules((struct blob){.kind = BLOB_INTRINSICS},
                 (const struct line[]){{"\x55", {BASE_SP, 8}},              /* push rbp */
                                       {"\x48\x8b\xec", {BASE_SP, 16}},     /* mov rbp, rsp */
                                       {"\x48\x83\xe4\xf0", {BASE_FP, 16}}, /* and rsp, -16 */
                                       {"\x74\x02", {BASE_FP, 16}},         /* je to leave */
                                       {"\xeb\xfc", {BASE_FP, 16}},         /* jmp back */
                                       {"\xc9", {BASE_FP, 16}},             /* leave */
                                       {"\xc3", {BASE_SP, 8}},              /* ret */
                                       {NULL}});
}

TEST(a_stub_that_jumps_to_a_handler_has_no_caller_at_its_end) {
    assert_rules((struct blob){.kind = BLOB_OTHER_STUB, .frame_size = 16},
                 (const struct line[]){{"\x55", {BASE_SP, 8}},     /* push rbp */
                                       {"\x5d", {BASE_SP, 16}},    /* pop rbp */
                                       {"\x5a", {BASE_SP, 8}},     /* pop rdx */
                                       {"\xff\xe3", {BASE_SP, 0}}, /* jmp rbx */
                                       {NULL}});
}

TEST(an_adapter_has_a_caller_while_it_calls_the_jvm) {
    assert_rules((struct blob){.kind = BLOB_ADAPTER},
                 (const struct line[]){{"\x48\x83\xc4\x40", {BASE_SP, 88}}, /* add rsp, 64 */
                                       {"\x9d", {BASE_SP, 24}},             /* popf */
                                       {"\x49\x8b\xe5", {BASE_SP, 16}},     /* mov rsp, r13 */
                                       {NULL}});
}

/* ---- A compiled method of Java 17, whose blob is at BLOB */

enum {
    BLOB = START + 0x100,
    CODE = 0x100, /* these are offsets from the blob */
    DESCS = 0x200,
    SCOPES = 0x300,
    METADATA = 0x400,
    HOTNESS = 64,
    OUTER = 0x7000, /* the addresses of two Methods */
    INNER = 0x7100,
    /* The scopes. */
    IN_OUTER = 1,
    EARLY_IN_INNER = 6,
    LATE_IN_INNER = 11,
    NO_SAFEPOINT = 16,
};

static void store(uint64_t address, uint64_t value, size_t size) {
    memcpy(target + (address - START), &value, size);
}

/* `descs` has pairs of an offset in the code and a scope, and ends with 0. */
static struct jvm build_method(const char *code, const uint32_t *descs, struct blob *blob) {
    static const uint8_t scopes[] = {0,        0, 1, 5, 0, 0, IN_OUTER, 2, 3, 1, 0,
                                     IN_OUTER, 2, 9, 1, 0, 0, 1,        9, 0, 0};
    struct jvm jvm = {.layout = {17,
                                 {[SIZE_PC_DESC] = 8,
                                  [PC_DESC_SCOPE] = 4,
                                  [SIZE_HEAP_BLOCK] = 8,
                                  [NMETHOD_METHOD] = 8,
                                  [NMETHOD_SCOPES] = 16,
                                  [NMETHOD_STUBS] = 24,
                                  [NMETHOD_PC_DESCS] = 28,
                                  [NMETHOD_PC_DESCS_END] = 32,
                                  [NMETHOD_METADATA] = 36,
                                  [NMETHOD_SWEEP_MARK] = HOTNESS - 8}}};
    memset(target, 0, sizeof target);
    (void)stpcpy((char *)target + (BLOB - START) + CODE, code);
    memcpy(target + (BLOB - START) + SCOPES, scopes, sizeof scopes);
    uint64_t descs_end = DESCS;
    for (; *descs; descs++, descs_end += 4)
        store(BLOB + descs_end, *descs, 4);
    store(BLOB - 8, true, 1);
    store(BLOB + 8, OUTER, 8);
    store(BLOB + 16, BLOB + SCOPES, 8);
    store(BLOB + 24, CODE + strlen(code), 4);
    store(BLOB + 28, DESCS, 4);
    store(BLOB + 32, descs_end, 4);
    store(BLOB + 36, METADATA, 4);
    store(BLOB + METADATA, OUTER, 8);
    store(BLOB + METADATA + 8, INNER, 8);
    *blob = (struct blob){
        BLOB, 1, BLOB_COMPILED, 16, BLOB + CODE, BLOB + CODE, BLOB + CODE + strlen(code)};
    return jvm;
}

static uint64_t method_at(const char *code, const uint32_t *descs, bool has_all_scopes,
                          uint64_t offset) {
    struct blob blob;
    struct jvm jvm = build_method(code, descs, &blob);
    SCOPED(target_memory) struct target_memory *memory = begin();
    jvm.memory = memory;
    jvm.has_all_scopes = has_all_scopes;
    SCOPED(control_flow) struct control_flow flow = {0};
    struct scope_chain chain;
    control_flow_scope(&flow, &jvm, &blob, blob.code_start + offset, &chain);
    return chain.count ? chain.scopes[chain.count - 1].method : 0;
}

/* call rax; nop; call rax; nop; jmp to the start */
static const char loop_with_two_calls[] = "\xff\xd0\x90\xff\xd0\x90\xeb\xf8";

TEST(a_callers_loop_is_not_counted_for_the_method_that_has_its_safepoints) {
    const uint32_t descs[] = {2, EARLY_IN_INNER, 5, LATE_IN_INNER, 0};
    assert_int_equal(method_at(loop_with_two_calls, descs, false, 2), INNER);
    assert_int_equal(method_at(loop_with_two_calls, descs, false, 5), OUTER);
}

TEST(a_poll_does_not_claim_a_loop_with_safepoints_of_its_caller) {
    /* nop; call rax; test [rax], eax, in 3 bytes; jmp to the start */
    const char *code = "\x90\xff\xd0\x90\x85\x40\x01\xeb\xf7";
    assert_int_equal(
        method_at(code, (const uint32_t[]){3, EARLY_IN_INNER, 4, LATE_IN_INNER, 0}, false, 0),
        INNER);
    assert_int_equal(
        method_at(code, (const uint32_t[]){3, IN_OUTER, 4, LATE_IN_INNER, 0}, false, 0), OUTER);
}

TEST(a_scope_between_safepoints_does_not_count_against_them) {
    /* call rax; nop; nop; call rax; ret */
    const uint32_t descs[] = {2, EARLY_IN_INNER, 3, NO_SAFEPOINT, 6, LATE_IN_INNER, 0};
    assert_int_equal(method_at("\xff\xd0\x90\x90\xff\xd0\xc3", descs, true, 2), INNER);
}

/* Whether code that is first seen at `now` may have replaced that of a sample at the time 10. */
static bool may_have_replaced(struct unloading *unloading, struct jvm *jvm, uint64_t now) {
    SCOPED(target_memory) struct target_memory *memory = begin();
    jvm->memory = memory;
    jvm->sample_time = 10;
    jvm->now = now;
    return unloading_may_have_replaced(unloading, jvm, (struct sightings){now, now}, true);
}

TEST(new_code_is_doubted_after_two_sweeps) {
    struct blob blob;
    struct jvm jvm = build_method("", (const uint32_t[]){0}, &blob);
    struct unloading unloading = {0};
    store(BLOB + HOTNESS, 480, 4);
    SCOPED(target_memory) struct target_memory *memory = begin();
    jvm.memory = memory;
    blob.identity = blob_identity(&jvm, &blob);
    unloading_watch(&unloading, &jvm, &blob);
    store(BLOB + HOTNESS, 479, 4);
    assert_false(may_have_replaced(&unloading, &jvm, 20));
    assert_false(may_have_replaced(&unloading, &jvm, 30));
    store(BLOB + HOTNESS, 478, 4);
    assert_true(may_have_replaced(&unloading, &jvm, 40));
}

/* Attaches to a JVM whose table describes nothing but its version. */
static enum attach_outcome attach(unsigned version, char problem[RUNTIME_PROBLEM_SIZE]) {
    static const struct runtime_symbol symbols[] = {
        {"gHotSpotVMStructEntryAddressOffset", 0},    {"gHotSpotVMStructEntryArrayStride", 8},
        {"gHotSpotVMStructEntryFieldNameOffset", 16}, {"gHotSpotVMStructEntryIsStaticOffset", 24},
        {"gHotSpotVMStructEntryTypeNameOffset", 32},  {"gHotSpotVMStructs", 40}};
    /* Their values, then the version at 48, and the table's one entry at 56. */
    const uint64_t words[] = {24,      32,          8,           16, 0,         START + 56,
                              version, START + 200, START + 300, 1,  START + 48};
    memset(target, 0, sizeof target);
    memcpy(target, words, sizeof words);
    (void)stpcpy((char *)target + 200, "Abstract_VM_Version");
    (void)stpcpy((char *)target + 300, "_vm_major_version");
    struct runtime_image image = {architecture_find("x86_64", false), .bias = START,
                                  .symbols = symbols, .symbol_count = COUNT_OF(symbols)};
    SCOPED(target_memory) struct target_memory *memory = begin();
    void *reader_state = NULL;
    return hotspot_reader.attach(&image, memory, &reader_state, problem);
}

TEST(an_unknown_version_or_a_missing_field_is_refused) {
    char problem[RUNTIME_PROBLEM_SIZE];
    assert_int_equal(attach(0, problem), ATTACH_LATER);
    assert_int_equal(attach(29, problem), ATTACH_REFUSED);
    assert_non_null(strstr(problem, "this is Java 29"));
    assert_non_null(strstr(problem, "-XX:+DumpPerfMapAtExit"));
    assert_int_equal(attach(21, problem), ATTACH_REFUSED);
    assert_non_null(strstr(problem, "CodeCache::_heaps"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_those_of_the_source),
        cmocka_unit_test(generated_classes_have_the_same_name_in_each_run),
        cmocka_unit_test(a_method_has_a_rule_at_each_instruction),
        cmocka_unit_test(a_stub_that_aligns_sp_goes_by_fp),
        cmocka_unit_test(a_stub_that_jumps_to_a_handler_has_no_caller_at_its_end),
        cmocka_unit_test(an_adapter_has_a_caller_while_it_calls_the_jvm),
        cmocka_unit_test(a_callers_loop_is_not_counted_for_the_method_that_has_its_safepoints),
        cmocka_unit_test(a_poll_does_not_claim_a_loop_with_safepoints_of_its_caller),
        cmocka_unit_test(a_scope_between_safepoints_does_not_count_against_them),
        cmocka_unit_test(new_code_is_doubted_after_two_sweeps),
        cmocka_unit_test(an_unknown_version_or_a_missing_field_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
