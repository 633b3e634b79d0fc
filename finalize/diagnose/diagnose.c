#include "finalize/diagnose/diagnose.h"

#include "format/events/coverage.h"
#include "format/profile/hybrid_events.h"

#include <sys/param.h>

/* A module that was found, or an ending of stacks, gets a warning if it affects this share of the
 * samples. */
static const double notable_share = 0.01;
enum {
    NOTABLE_SAMPLES = 5, /* an ending must also affect this many */
    MAX_LISTED_REJECTIONS = 3,
    /* A copy of the stack below this size was reduced to make the samples fit the ring buffer. */
    FULL_STACK_COPY_BYTES = 60000
};

/* ---- Modules that cost the result names or stacks. Each warning has the share of samples
 * affected, the files that were rejected, and the cure. A module without frames gets no warning,
 * unless its bundled file is damaged. */

/* Generated code whose runtime is read, but was not at this sample, needs no perf map. The stack's
 * ending has its own warning. */
static bool is_unread_runtime_code(const struct profile *profile, uint32_t module,
                                   const struct profile_stack *stack) {
    return profile->modules.items[module].kind == MODULE_JIT &&
           (stack->ending == ENDING_RUNTIME_LATE || stack->ending == ENDING_RUNTIME_INCONSISTENT);
}

/* Gives, by module row, the share of the main event's weight that the module affects: unnamed
 * samples in it, and stacks that end in it because its unwind tables are missing. */
static struct error *measure_affected_shares(const struct profile *profile, double *shares) {
    SCOPED(memory) uint32_t *outermost = NULL;
    TRY_ALLOCATE(outermost, profile->stacks.count);
    for (size_t i = 1; i < profile->stacks.count; i++) {
        const struct profile_stack *stack = &profile->stacks.items[i];
        outermost[i] = stack->caller ? outermost[stack->caller]
                                     : profile->locations.items[stack->location].function;
    }
    uint32_t event = profile_main_event(profile);
    double all = (double)hybrid_events_sum(profile, event).weight;
    for (size_t i = 0; i < profile->unsampled.count; i++)
        all += (double)profile->unsampled.items[i].weight;
    for (size_t i = 0; all > 0 && i < profile->stack_totals.count; i++) {
        const struct profile_stack_total *total = &profile->stack_totals.items[i];
        const struct profile_stack *stack = &profile->stacks.items[total->stack];
        const struct profile_function *leaf = profile_function_at(profile, stack->location);
        uint32_t unnamed_in = leaf->flags & FUNCTION_UNNAMED ? leaf->module : 0;
        uint32_t ends_in = profile->functions.items[outermost[total->stack]].module;
        double share =
            hybrid_events_match(profile, total->event, event) ? (double)total->weight / all : 0;
        if (!is_unread_runtime_code(profile, unnamed_in, stack))
            shares[unnamed_in] += share;
        if (stack->ending == ENDING_NO_TABLES && ends_in != unnamed_in)
            shares[ends_in] += share;
    }
    return NULL;
}

static void put_rejections(struct buffer *out, const struct module_files *files) {
    size_t count = files->rejections.count;
    for (size_t i = 0; i < count && i < MAX_LISTED_REJECTIONS; i++)
        buffer_printf(out, "; turned down %s: %s", files->rejections.items[i].path,
                      files->rejections.items[i].reason);
    if (count > MAX_LISTED_REJECTIONS)
        buffer_printf(out, "; turned down %zu more", count - MAX_LISTED_REJECTIONS);
}

/* Writes "NAME (12.3% of the time): ", and never rounds a small share down to 0.0%. */
static void put_subject(struct buffer *out, const struct module *module, double share) {
    if (share < 0.001)
        buffer_printf(out, "%s (under 0.1%% of the time): ", module->name);
    else
        buffer_printf(out, "%s (%.1f%% of the time): ", module->name, share * 100);
}

static const char *cure_for_no_identity(const struct trace_module *recorded, bool imported) {
    if (imported)
        return "record again with that option, or import it where the file is still in place";
    if (!strcmp(recorded->problem, PROBLEM_NOT_ELF))
        return "if it holds generated code, delete it before it is mapped, or use a memfd, so that "
               "a perf map can name that";
    if (text_starts_with(recorded->path, "/memfd:"))
        return "collect as root, or let the target keep the memfd open";
    return "collect again while the file stays in place";
}

static const char *describe_missing(const struct module *module, bool imported,
                                    struct buffer *out) {
    const struct trace_module *recorded = module->recorded;
    if (!*recorded->identity) {
        buffer_printf(out, "%s cannot be named, because its identity was not recorded: %s; %s",
                      recorded->path, *recorded->problem ? recorded->problem : "no reason is known",
                      cure_for_no_identity(recorded, imported));
        return "module-unidentified";
    }
    buffer_printf(out, "%s with identity %s was not found", recorded->path, recorded->identity);
    if (*recorded->problem)
        buffer_printf(out, "; %s", recorded->problem);
    put_rejections(out, &module->binary->files);
    if (module->binary->files.owned.count)
        buffer_printf(out, "; %s is only its debug file, which cannot stand in for it",
                      module->binary->files.owned.items[0]->path);
    buffer_put_text(out, "; give --search-dir a folder that holds this build, or --sysroot a copy "
                         "of the target's files");
    return module->binary->names.status == MODULE_MISMATCHED ? "module-mismatch" : "module-missing";
}

/* A vmlinux or .ko file is suggested only if it could be used: that takes an identity to check it
 * by, and for the kernel a base symbol to count offsets from. */
static void describe_kernel(const struct module *module, bool imported, struct buffer *out) {
    const struct trace_module *recorded = module->recorded;
    const struct module_files *files = &module->binary->files;
    bool is_core = recorded->kind == MODULE_KERNEL;
    if (imported)
        buffer_put_text(out, "perf.data holds no kernel symbols");
    else
        buffer_printf(out, "the kernel's symbols were not recorded: %s",
                      *recorded->problem ? recorded->problem
                                         : "the code was loaded late, or the collector was killed");
    if (*recorded->identity)
        buffer_printf(out, "; its identity is %s", recorded->identity);
    put_rejections(out, files);
    if (files->owned.count)
        buffer_printf(out, "; %s does not name these addresses", files->owned.items[0]->path);
    else if (files->kallsyms_path)
        buffer_printf(out, "; %s does not name these addresses", files->kallsyms_path);
    buffer_put_text(out, "; ");
    if (*recorded->identity && (!is_core || *kernel_base_symbol(recorded)) && !files->symbols)
        buffer_printf(out, "give --search-dir a folder that holds this build's %s, or ",
                      is_core ? "vmlinux" : ".ko file");
    buffer_printf(out, "%s as root, with kernel.kptr_restrict below 2",
                  imported ? "run perf record --buildid-all" : "collect");
}

static const char *describe_unnamed(const struct module *module, bool imported,
                                    struct buffer *out) {
    const struct trace_module *recorded = module->recorded;
    switch (recorded->kind) {
    case MODULE_FILE:
        buffer_printf(out, "%s with identity %s has no symbols for these addresses", recorded->path,
                      recorded->identity);
        put_rejections(out, &module->binary->files);
        buffer_put_text(out,
                        "; install its debug package, or give --search-dir a folder that holds "
                        "its debug file or an unstripped copy");
        return "no-symbols";
    case MODULE_KERNEL:
    case MODULE_KERNEL_MODULE:
        describe_kernel(module, imported, out);
        return "no-kernel-symbols";
    case MODULE_JIT:
        if (imported) {
            buffer_put_text(
                out,
                "this code was generated at run time, and no /tmp/perf-PID.map or jitdump file on "
                "this machine names it for certain; run node with --perf-basic-prof and import "
                "where it "
                "ran, or name the code with perf inject --jit, or use prof-collect");
            return "no-jit-symbols";
        }
        buffer_put_text(
            out, "this code was generated at run time, and no /tmp/perf-PID.map or jitdump file of "
                 "its process names it for certain; run dotnet with DOTNET_PerfMapEnabled=1, julia "
                 "with ENABLE_JITPROFILING=1, wasmtime with --profile=jitdump, node with "
                 "--perf-basic-prof, or java with "
                 "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:+PreserveFramePointer, "
                 "and with -XX:-MethodFlushing -Xnoclassgc if it drops code before it exits");
        return "no-jit-symbols";
    case MODULE_RUNTIME:
        buffer_put_text(out,
                        MEMBER_SYMBOLS " lacks the names of these frames; copy the result again");
        return "damaged-trace";
    case MODULE_VDSO:
        return NULL;
    default:
        buffer_printf(out,
                      "these addresses lay in no known mapping, because the process was gone, "
                      "in another PID namespace, or not readable; %s as root on the host",
                      imported ? "run perf record" : "collect");
        return "unknown-code";
    }
}

/* Without this warning, a damaged debug file would go unnoticed when the binary has symbols. */
static struct error *warn_of_lost_lines(const struct module *module, warning_list *warnings) {
    const struct module_files *files = &module->binary->files;
    for (size_t i = 0; !files->debug_info && i < files->rejections.count; i++) {
        const struct rejection *rejection = &files->rejections.items[i];
        if (rejection->damaged && strcmp(rejection->path, module->recorded->bundled) != 0)
            return warning_add(warnings, "damaged-file", 0,
                               "%s with identity %s has no debug info; turned down %s: %s; give "
                               "--search-dir a folder with a sound copy",
                               module->name, module->recorded->identity, rejection->path,
                               rejection->reason);
    }
    return NULL;
}

static struct error *warn_of_module(const struct module *module,
                                    const struct module_locations *located,
                                    const struct profile *profile, bool imported, double share,
                                    warning_list *warnings) {
    SCOPED(buffer) struct buffer text = {0};
    const char *code = NULL;
    const struct module_names *names = &module->binary->names;
    const char *problem = names->problem ? module_names_text(names, names->problem) : "";
    const struct profile_module *row = &profile->modules.items[located->row];
    if (located->reuses_names)
        TRY(warning_add(
            warnings, "kept-names", 0,
            "%s keeps the names that it got earlier from %s, which is out of reach now; "
            "--afresh drops them",
            module->name, profile_text(profile, row->symbols_from)));
    put_subject(&text, module, share);
    bool lacks_binary = row->kind == MODULE_FILE && !module->binary->tables.found && share > 0;
    if (row->status == MODULE_MISSING || row->status == MODULE_MISMATCHED || lacks_binary)
        code = describe_missing(module, imported, &text);
    else if (share >= notable_share)
        code = describe_unnamed(module, imported, &text);
    TRY(buffer_check(&text));
    if (code)
        TRY(warning_add(warnings, code, share, "%s", buffer_text(&text)));
    else if (row->kind == MODULE_FILE)
        TRY(warn_of_lost_lines(module, warnings));
    if (module->binary->tables.go.has_unreadable_trees)
        TRY(warning_add(warnings, "no-go-inlining", 0,
                        "%s has Go tables of inlined calls that are damaged or of an unknown "
                        "layout, so inlined code counts for the function that holds it; collect "
                        "with a newer prof, or build with -gcflags=all=-l, which inlines nothing",
                        module->name));
    if (*problem)
        TRY(warning_add(warnings, "damaged-file", share,
                        "%s with identity %s: %s; give --search-dir a folder with a sound copy",
                        module->name, module->recorded->identity, problem));
    return NULL;
}

/* Damage to the result itself is reported even if another file could be used instead. */
static struct error *warn_of_damaged_bundle(const struct result *result,
                                            const struct module *module, warning_list *warnings) {
    for (size_t i = 0; i < module->binary->files.rejections.count; i++) {
        const struct rejection *rejection = &module->binary->files.rejections.items[i];
        if (strcmp(rejection->path, module->recorded->bundled) != 0 &&
            !result_has_member(result, rejection->path))
            continue;
        SCOPED(memory) char *message = NULL;
        TRY(text_format(&message, "%s cannot be used: %s; copy the result again", rejection->path,
                        rejection->reason));
        return warning_add_serious(warnings, "damaged-bundle", message);
    }
    return NULL;
}

/* debuginfod is not asked again after a failure, so all the modules share one cause and one
 * warning. */
static struct error *warn_of_downloads(const struct module_list *modules,
                                       const location_index *locations, const double *shares,
                                       warning_list *warnings) {
    const char *failure = NULL;
    size_t count = 0;
    double share = 0;
    for (size_t i = 0; i < modules->count; i++) {
        const struct module *module = &modules->items[i];
        if (!locations->items[i].row || !module->binary->files.download_failure)
            continue;
        failure = module->binary->files.download_failure;
        count++;
        share += shares[locations->items[i].row];
    }
    return failure ? warning_add(warnings, "debuginfod-failed", MIN(share, 1),
                                 "debuginfod gave nothing for %zu module%s: %s", count,
                                 plural(count), failure)
                   : NULL;
}

static struct error *warn_of_modules(const struct result *result, const struct module_list *modules,
                                     const location_index *locations, const struct profile *profile,
                                     warning_list *warnings) {
    bool imported = result_manifest(result)->target.kind == TARGET_IMPORT;
    SCOPED(memory) double *shares = NULL;
    TRY_ALLOCATE(shares, profile->modules.count);
    TRY(measure_affected_shares(profile, shares));
    for (size_t i = 0; i < modules->count; i++) {
        const struct module_locations *located = &locations->items[i];
        TRY(warn_of_damaged_bundle(result, &modules->items[i], warnings));
        if (located->row)
            TRY(warn_of_module(&modules->items[i], located, profile, imported, shares[located->row],
                               warnings));
    }
    return warn_of_downloads(modules, locations, shares, warnings);
}

/* ---- Incomplete stacks */

/* The endings without an entry get no warning here: either no stacks were asked for, or a missing
 * module has its own warning. */
static const char *const ending_advice[ENDING_COUNT] = {
    [ENDING_TOO_DEEP] = "they are deeper than the part of the stack that is copied; build with "
                        "-fno-omit-frame-pointer",
    [ENDING_ABSENT_PAGE] = "the kernel's copy stopped at a page that was not in memory, as in a "
                           "large local buffer that is not yet used; build with "
                           "-fno-omit-frame-pointer or -fstack-clash-protection",
    [ENDING_OTHER_STACK] = "they go on in another stack, as below a handler on sigaltstack; build "
                           "with -fno-omit-frame-pointer",
    [ENDING_NO_RULE] =
        "they pass through code that has no unwind tables, and whose instructions "
        "are not at hand or do not show its caller for certain; finalize where the "
        "binaries are, or build it with -fasynchronous-unwind-tables or CFI directives",
    [ENDING_BAD_RULE] = "an unwind rule led to no return address, as happens in assembly code and "
                        "where stacks are switched; --format=folded shows where they end",
    [ENDING_FRAME_POINTER] = "they pass through code without frame pointers; collect with "
                             "--call-graph dwarf",
    [ENDING_KERNEL_CHAIN] = "the kernel gave only a part of its own frames; raise "
                            "kernel.perf_event_max_stack",
    [ENDING_READ_DENIED] =
        "they go beyond the kernel's copy, and the collector may not read the rest; collect as "
        "root with CAP_SYS_PTRACE, or launch the target from prof-collect, or set "
        "kernel.yama.ptrace_scope to 0, and let any seccomp filter allow process_vm_readv",
    [ENDING_READ_LATE] =
        "they go beyond the kernel's copy, and the thread ran on before the collector could read "
        "the rest; collect as root, and on all of the target's CPUs",
    [ENDING_READ_FAILED] = "they go beyond the kernel's copy, and the thread had exited, or its "
                           "stack was unmapped, when the rest was to be read; build with "
                           "-fno-omit-frame-pointer",
    [ENDING_RUNTIME_DENIED] =
        "they lack their Python, Java or JavaScript frames, because the collector may not read the "
        "process's memory; collect as root with CAP_SYS_PTRACE, or launch the target from "
        "prof-collect, or set kernel.yama.ptrace_scope to 0",
    [ENDING_RUNTIME_LATE] =
        "they lack their Python, Java or JavaScript frames, because the collector had not yet "
        "recognized the runtime, or the thread ran on before it could read them; collect for "
        "longer, as root, and on all of the target's CPUs",
    [ENDING_RUNTIME_INCONSISTENT] =
        "they lack Python, Java or JavaScript frames, because the runtime's data failed a check, "
        "as it can while the runtime starts or moves code; collect for longer, or use "
        "--runtime-frames off in prof-report",
    [ENDING_RUNTIME_TOO_DEEP] =
        "they have more Python, Java or JavaScript frames than the collector reads, and lack the "
        "outer ones; self times are right, and -R callstacks shows the nearest callers",
};

static struct error *warn_of_endings(const struct manifest *manifest, const struct profile *profile,
                                     warning_list *warnings) {
    uint32_t event = profile_main_event(profile);
    uint64_t all = hybrid_events_sum(profile, event).samples;
    uint64_t samples[ENDING_COUNT] = {0};
    for (size_t i = 0; i < profile->ending_totals.count; i++) {
        const struct profile_ending_total *total = &profile->ending_totals.items[i];
        if (hybrid_events_match(profile, total->event, event))
            samples[total->ending] += total->samples;
    }
    for (int ending = 0; all && ending < ENDING_COUNT; ending++) {
        double share = (double)samples[ending] / (double)all;
        if (!ending_advice[ending] || share < notable_share || samples[ending] < NOTABLE_SAMPLES)
            continue;
        bool copy_was_reduced = ending == ENDING_TOO_DEEP && manifest->sampling.ring_bytes &&
                                manifest->sampling.stack_bytes < FULL_STACK_COPY_BYTES;
        TRY(warning_add(
            warnings, "incomplete-stacks", share, "%.1f%% of the stacks are incomplete (%s): %s%s",
            share * 100, choice_name(stack_ending_names, ending), ending_advice[ending],
            copy_was_reduced ? ", or let more be copied with a higher ulimit -l or a lower -F"
                             : ""));
    }
    return NULL;
}

/* ---- The overview, and the list of all warnings */

static struct error *store_warnings(warning_list *warnings, struct profile *profile) {
    warning_list_rank(warnings);
    for (size_t i = 0; i < warnings->count; i++) {
        const struct warning *warning = &warnings->items[i];
        struct profile_warning row = {.share = (uint32_t)(warning->share * 1e6),
                                      .serious = warning->serious};
        TRY(profile_add_text(profile, warning->code, &row.code));
        TRY(profile_add_text(profile, warning->message, &row.message));
        TRY(array_push(&profile->warnings, row));
    }
    return NULL;
}

static struct coverage measure_coverage(const struct manifest *manifest, const struct trace *trace,
                                        const struct profile *profile) {
    struct coverage coverage = {.manifest = manifest, .usage = trace->usage};
    for (size_t i = 0; i < profile->events.count; i++) {
        const struct event_descriptor *event = event_by_name(manifest->events.items[i].name);
        if (!event_has_spans(event))
            coverage.samples += profile->events.items[i].samples;
        if (event->id == EVENT_CPU_TIME)
            coverage.cpu_time += profile->events.items[i].weight;
    }
    return coverage;
}

static void fill_overview(const struct coverage *coverage, const struct trace *trace,
                          struct profile_overview *overview) {
    const struct manifest *manifest = coverage->manifest;
    overview->state = manifest->state == STATE_COMPLETE ? STATE_COMPLETE : STATE_INTERRUPTED;
    overview->start = trace->usage.start;
    overview->end = trace->usage.end;
    overview->paused = trace->usage.paused;
    overview->user = trace->usage.user;
    overview->system = trace->usage.system;
    overview->unsampled = coverage_unsampled(coverage);
    overview->lost_samples = trace->usage.lost_samples;
    overview->damaged_samples = trace->damaged_samples;
    overview->damaged_chunks = trace->damaged_chunks;
    overview->origin_nanoseconds = manifest->start_nanoseconds;
    overview->origin_chunks = manifest->end.chunks;
}

struct error *diagnose_profile(const struct diagnose_input *input, struct profile *profile,
                               warning_list *warnings) {
    const struct manifest *manifest = result_manifest(input->result);
    const struct trace *trace = input->trace;
    struct coverage coverage = measure_coverage(manifest, trace, profile);
    fill_overview(&coverage, trace, profile->overview.items);
    if (manifest->state == STATE_COLLECTING)
        TRY(warning_add(
            warnings, "interrupted", 1,
            "the collector was killed, or the result was copied while it ran, so it ends "
            "after %s and may lack the last second; stop a collector with SIGTERM",
            duration_phrase(trace->usage.end).text));
    TRY(warning_add_copies(warnings, &manifest->warnings));
    TRY(result_warn_of_damage(input->result, warnings));
    TRY(trace_warn_of_damage(trace, warnings));
    if (coverage.samples || !trace->damaged_chunks)
        TRY(coverage_explain(&coverage, warnings));
    TRY(scaling_warn(input->scaling, profile, warnings));
    TRY(warn_of_modules(input->result, input->modules, input->locations, profile, warnings));
    TRY(warn_of_endings(manifest, profile, warnings));
    return store_warnings(warnings, profile);
}
