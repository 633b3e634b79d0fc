/* The search for a module's files. Its steps are tried in order until nothing more is needed, and
 * each offers what it finds to candidates.h, which checks it. */
#include "finalize/locate/locate.h"

#include "finalize/locate/candidates.h"
#include "finalize/locate/debuginfod.h"
#include "finalize/locate/search_index.h"
#include "format/elf/embedded.h"
#include "format/support/interner.h"
#include "format/symbol_lines.h"

#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/stat.h>

/* ---- The running kernel */

#define RUNNING_KALLSYMS "/proc/kallsyms"

enum {
    MAX_NOTES_SIZE = 1 << 16,
    MAX_LINE_SIZE = 1024
};

struct error *running_kernel_identity(char **identity) {
    SCOPED(buffer) struct buffer notes = {0};
    TRY(error_tolerate(file_read("/sys/kernel/notes", MAX_NOTES_SIZE, &notes)));
    return identity_of_notes(buffer_bytes(&notes), identity);
}

uint64_t running_kernel_address(const char *symbol) {
    SCOPED(stream) FILE *stream = fopen(RUNNING_KALLSYMS, "re");
    struct kallsyms_line line;
    for (char text[MAX_LINE_SIZE]; stream && fgets(text, sizeof text, stream);)
        if (kallsyms_line_parse(text, &line) && !strcmp(line.name, symbol))
            return line.address;
    return 0;
}

struct error *running_vdso_open(struct elf_file **file) {
    const ElfW(Ehdr) *header = map_pointer(getauxval(AT_SYSINFO_EHDR));
    if (!header)
        return error_new("this process has no vDSO");
    /* The kernel maps the whole image, and its section headers come last. */
    size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    return elf_file_copy("this machine's vDSO", (struct bytes){(const uint8_t *)header, size},
                         file);
}

/* ---- The search */

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

struct locator {
    const struct locator_options *options;
    struct debuginfod servers;
    pthread_mutex_t lock;    /* guards `folders` and `indexes` */
    struct interner folders; /* the search directories that have been indexed */
    struct map indexes;      /* (number of a folder, whether under the sysroot) -> search_index */
};

struct search {
    struct locator *locator;
    const struct result *result;
    const struct trace_module *module;
    struct candidates *candidates;
    bool may_download;
};

struct error *locator_create(const struct locator_options *options, struct locator **locator) {
    TRY_ALLOCATE(*locator, 1);
    **locator = (struct locator){.options = options, .lock = PTHREAD_MUTEX_INITIALIZER};
    return NULL;
}

void locator_destroy(struct locator *locator) {
    if (!locator)
        return;
    size_t position = 0;
    for (struct search_index *index; (index = map_next_pointer(&locator->indexes, &position));)
        search_index_destroy(index);
    map_cleanup(&locator->indexes);
    free(locator->servers.failure);
    interner_cleanup(&locator->folders);
    pthread_mutex_destroy(&locator->lock);
    free(locator);
}

/* Indexes the folder the first time that it is searched. The caller holds the lock. */
static struct error *find_in_folder(struct locator *locator, const char *root, const char *folder,
                                    const struct search_query *query, text_list *paths) {
    uint32_t number = 0;
    TRY(interner_add(&locator->folders, bytes_of_text(folder), &number));
    struct search_index *index = map_get_pointer(&locator->indexes, number, root != NULL);
    if (!index) {
        SCOPED(search_index) struct search_index *made = NULL;
        TRY(search_index_create(root, folder, &made));
        TRY(map_put_pointer(&locator->indexes, number, root != NULL, made));
        index = TAKE(made);
    }
    return search_index_find(index, query, paths);
}

/* The target's kernel release, or NULL if it is not safe to use as a folder's name. */
static const char *release_of(const struct search *search) {
    const char *release = result_manifest(search->result)->host.kernel;
    return release && *release && *release != '.' && !strchr(release, '/') ? release : NULL;
}

/* Searches the folders of kernel modules. It avoids the release's top folder, where links lead into
 * the kernel's source tree. */
static struct error *find_among_modules(const struct search *search,
                                        const struct search_query *query, text_list *paths) {
    static const char *const prefixes[] = {"/lib", "/usr/lib", SYSTEM_DEBUG_FOLDER "/lib",
                                           SYSTEM_DEBUG_FOLDER "/usr/lib"};
    static const char *const parts[] = {"kernel", "updates", "extra", "misc"};
    SCOPED(memory) char *folder = NULL;
    for (size_t prefix = 0; prefix < COUNT_OF(prefixes); prefix++) {
        for (size_t part = 0; part < COUNT_OF(parts); part++) {
            TRY(text_format(&folder, "%s/modules/%s/%s", prefixes[prefix], release_of(search),
                            parts[part]));
            TRY(find_in_folder(search->locator, search->locator->options->sysroot, folder, query,
                               paths));
        }
    }
    return NULL;
}

/* Searches the directories given to the finalizer, and then those in the manifest. The latter are
 * paths on the target, so the sysroot applies to them. */
static struct error *find_in_folders(const struct search *search, const struct search_query *query,
                                     text_list *paths) {
    const struct locator_options *options = search->locator->options;
    const text_list *hints = &result_manifest(search->result)->search_dirs;
    for (size_t i = 0; i < options->search_dirs.count; i++)
        TRY(find_in_folder(search->locator, NULL, options->search_dirs.items[i], query, paths));
    for (size_t i = 0; i < hints->count; i++)
        TRY(find_in_folder(search->locator, options->sysroot, hints->items[i], query, paths));
    return query->kernel_module && release_of(search) ? find_among_modules(search, query, paths)
                                                      : NULL;
}

static struct error *find_matches(const struct search *search, struct search_query query,
                                  text_list *paths) {
    pthread_mutex_lock(&search->locator->lock);
    struct error *error = find_in_folders(search, &query, paths);
    pthread_mutex_unlock(&search->locator->lock);
    return error;
}

static struct error *offer_matches(const struct search *search, struct search_query query) {
    SCOPED(text_list) text_list paths = {0};
    TRY(find_matches(search, query, &paths));
    for (size_t i = 0; i < paths.count && !candidates_suffice(search->candidates); i++)
        TRY(candidates_offer(search->candidates, paths.items[i]));
    return NULL;
}

static struct error *offer_target_path(const struct search *search, const char *path) {
    SCOPED(memory) char *found = NULL;
    TRY(sysroot_resolve(search->locator->options->sysroot, path, &found));
    return found ? candidates_offer(search->candidates, found) : NULL;
}

static bool has_path(const struct trace_module *module) {
    return module->kind != MODULE_VDSO && module->path[0] == '/';
}

static bool has_build_id(const struct trace_module *module) {
    const char *id = module->identity;
    return strlen(id) > 2 && !id[strspn(id, "0123456789abcdef")];
}

static struct error *try_bundle(const struct search *search) {
    if (*search->module->bundled)
        TRY(candidates_offer_bundled(search->candidates, search->result));
    return candidates_offer_added(search->candidates, search->result);
}

static struct error *try_recorded_path(const struct search *search) {
    if (!has_path(search->module))
        return NULL;
    if (!search->module->image_start)
        return offer_target_path(search, search->module->path);
    SCOPED(memory) char *archive = NULL;
    SCOPED(memory) char *found = NULL;
    TRY(embedded_archive_path(search->module->path, &archive));
    TRY(sysroot_resolve(search->locator->options->sysroot, archive, &found));
    return found ? candidates_offer_archive(search->candidates, found) : NULL;
}

static struct error *try_search_for_archive(const struct search *search) {
    if (!search->module->image_start)
        return NULL;
    SCOPED(memory) char *archive = NULL;
    SCOPED(text_list) text_list paths = {0};
    TRY(embedded_archive_path(search->module->path, &archive));
    TRY(find_matches(search, (struct search_query){.archive = text_base_name(archive)}, &paths));
    for (size_t i = 0; i < paths.count && !candidates_suffice(search->candidates); i++)
        TRY(candidates_offer_archive(search->candidates, paths.items[i]));
    return NULL;
}

/* The binary's path on the target, for finding the files beside it. An embedded image counts as
 * lying beside its archive. */
static struct error *path_for_siblings(const struct trace_module *module, char **path) {
    if (!module->image_start)
        return text_copy(path, module->path);
    TRY(embedded_archive_path(module->path, path));
    return text_format(path, "%.*s%s", (int)(text_base_name(*path) - *path), *path,
                       text_base_name(module->path));
}

static struct error *try_vmlinux_paths(const struct search *search) {
    static const struct {
        const char *before; /* these two surround the kernel's release */
        const char *after;
    } patterns[] = {
        {SYSTEM_DEBUG_FOLDER "/boot/vmlinux-", ""},
        {SYSTEM_DEBUG_FOLDER "/boot/vmlinux-", ".debug"},
        {SYSTEM_DEBUG_FOLDER "/lib/modules/", "/vmlinux"},
        {"/boot/vmlinux-", ""},
        {"/lib/modules/", "/vmlinux"},
        {"/lib/modules/", "/build/vmlinux"},
    };
    if (search->module->kind != MODULE_KERNEL || !release_of(search))
        return NULL;
    SCOPED(memory) char *path = NULL;
    for (size_t i = 0; i < COUNT_OF(patterns) && !candidates_suffice(search->candidates); i++) {
        TRY(text_format(&path, "%s%s%s", patterns[i].before, release_of(search),
                        patterns[i].after));
        TRY(offer_target_path(search, path));
    }
    return NULL;
}

/* True if the file is a copy of /proc/kallsyms. perf's cache stores it as
 * .build-id/XX/REST/kallsyms, and older versions link REST to the copy itself. */
static bool is_kallsyms(const struct search *search, const char *path) {
    char start[sizeof "ffffffff"];
    return search->module->kind == MODULE_KERNEL && file_read_line(path, start, sizeof start) &&
           *start && !start[strspn(start, "0123456789abcdef")];
}

/* Looks in `folder`/.build-id/XX/. A distribution's tree has the files REST and REST.debug there.
 * In perf's cache, REST is a folder. */
static struct error *offer_build_id_tree(const struct search *search, const char *root,
                                         const char *folder) {
    static const char *const suffixes[] = {".debug", "", "/elf", "/debug", "/vdso", "/kallsyms"};
    const char *id = search->module->identity;
    char **kallsyms_path = &search->candidates->files->kallsyms_path;
    for (size_t i = 0; has_build_id(search->module) && i < COUNT_OF(suffixes); i++) {
        SCOPED(memory) char *path = NULL;
        SCOPED(memory) char *found = NULL;
        TRY(text_format(&path, "%s/.build-id/%.2s/%s%s", folder, id, id + 2, suffixes[i]));
        TRY(sysroot_resolve(root, path, &found));
        struct stat status;
        if (!found || stat(found, &status) || !S_ISREG(status.st_mode))
            continue;
        if (!is_kallsyms(search, found))
            TRY(candidates_offer(search->candidates, found));
        else if (!*kallsyms_path)
            *kallsyms_path = TAKE(found);
    }
    return NULL;
}

static struct error *try_build_id_trees(const struct search *search) {
    const struct locator_options *options = search->locator->options;
    TRY(offer_build_id_tree(search, options->sysroot, SYSTEM_DEBUG_FOLDER));
    for (size_t i = 0; i < options->search_dirs.count; i++)
        TRY(offer_build_id_tree(search, NULL, options->search_dirs.items[i]));
    return NULL;
}

/* perf's cache belongs to this user on this machine, so it is not used with a sysroot. */
static struct error *try_perf_cache(const struct search *search) {
    const char *chosen = getenv("PERF_BUILDID_DIR");
    const char *home = getenv("HOME");
    if (search->locator->options->sysroot)
        return NULL;
    if (chosen && *chosen)
        return offer_build_id_tree(search, NULL, chosen);
    SCOPED(memory) char *folder = NULL;
    if (!home || !*home)
        return NULL;
    TRY(text_format(&folder, "%s/.debug", home));
    return offer_build_id_tree(search, NULL, folder);
}

static struct error *try_running_vdso(const struct search *search) {
    SCOPED(elf_file) struct elf_file *file = NULL;
    if (search->module->kind != MODULE_VDSO || search->candidates->files->loaded)
        return NULL;
    SCOPED(error) struct error *error = running_vdso_open(&file);
    return error ? NULL : candidates_offer_open(search->candidates, &file);
}

/* Only an import needs the running kernel's symbols: a collected result holds its own. */
static struct error *try_running_kernel(const struct search *search) {
    char **kallsyms_path = &search->candidates->files->kallsyms_path;
    if (search->module->kind != MODULE_KERNEL || *kallsyms_path ||
        search->locator->options->sysroot ||
        result_manifest(search->result)->target.kind != TARGET_IMPORT)
        return NULL;
    SCOPED(memory) char *identity = NULL;
    TRY(running_kernel_identity(&identity));
    return strcmp(identity, search->module->identity) ? NULL
                                                      : text_copy(kallsyms_path, RUNNING_KALLSYMS);
}

static struct error *try_search_by_identity(const struct search *search) {
    return offer_matches(search, (struct search_query){.identity = search->module->identity});
}

static struct error *try_debug_link(const struct search *search) {
    static const struct {
        const char *before; /* these two surround the binary's folder */
        const char *after;
    } patterns[] = {{"", ""}, {"", ".debug/"}, {SYSTEM_DEBUG_FOLDER, ""}};
    const char *link = search->candidates->link_name;
    if (!link || !*link || !has_path(search->module))
        return NULL;
    SCOPED(memory) char *binary = NULL;
    TRY(path_for_siblings(search->module, &binary));
    SCOPED(memory) char *path = NULL;
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        TRY(text_format(&path, "%s%.*s%s%s", patterns[i].before,
                        (int)(text_base_name(binary) - binary), binary, patterns[i].after, link));
        TRY(offer_target_path(search, path));
    }
    return NULL;
}

static struct error *try_search_by_link(const struct search *search) {
    const struct candidates *candidates = search->candidates;
    const uint32_t *crc = candidates_need_crc(candidates) ? &candidates->link_crc : NULL;
    return offer_matches(search,
                         (struct search_query){.base_name = candidates->link_name, .crc = crc});
}

/* Except for kernel modules, this finds only files that the search by identity has skipped. They
 * are offered so that the user is told why they do not match. */
static struct error *try_search_by_name(const struct search *search) {
    const struct trace_module *module = search->module;
    if (module->kind == MODULE_KERNEL_MODULE)
        return offer_matches(search, (struct search_query){.kernel_module = module->path});
    const char *name = module->kind == MODULE_KERNEL ? "vmlinux" : text_base_name(module->path);
    return offer_matches(search, (struct search_query){.base_name = name});
}

/* The kernel unwinds its own stacks, so only the symbols of its files matter. */
static bool lacks_executable(const struct trace_module *module, const struct module_files *files) {
    return module_kind_is_kernel(module->kind) ? !files->symbols : !files->loaded;
}

bool locator_could_download(const struct trace_module *module, const struct module_files *files) {
    return has_build_id(module) && (!files->debug_info || lacks_executable(module, files));
}

static struct error *download(const struct search *search, enum debuginfod_part part) {
    struct debuginfod *servers = &search->locator->servers;
    SCOPED(memory) char *path = NULL;
    TRY(debuginfod_fetch(servers, search->module->identity, part, &path));
    if (servers->failure)
        return text_copy(&search->candidates->files->download_failure, servers->failure);
    return path ? candidates_offer(search->candidates, path) : NULL;
}

static struct error *try_debuginfod(const struct search *search) {
    const struct module_files *files = search->candidates->files;
    if (!search->may_download)
        return NULL;
    if (!files->debug_info)
        TRY(download(search, DEBUGINFOD_DEBUG_INFO));
    return lacks_executable(search->module, files) ? download(search, DEBUGINFOD_EXECUTABLE) : NULL;
}

/* A debug link comes from a binary, so the steps that find binaries come before those that follow
 * the link. */
static struct error *(*const search_steps[])(const struct search *) = {
    try_bundle,         try_recorded_path,      try_vmlinux_paths,
    try_build_id_trees, try_search_by_identity, try_search_for_archive,
    try_perf_cache,     try_debug_link,         try_search_by_link,
    try_search_by_name, try_running_vdso,       try_running_kernel,
    try_debuginfod,
};

static struct error *find_supplementary_files(const struct search *search,
                                              struct module_files *files) {
    SCOPED(memory) char *path = NULL;
    SCOPED(memory) char *id = NULL;
    TRY(supplementary_link_read(files->debug_info, &path, &id));
    if (!id || strlen(id) <= 2)
        return NULL;
    text_list *paths = &files->dwarf_search.supplementary_files;
    TRY(text_format(&path, SYSTEM_DEBUG_FOLDER "/.build-id/%.2s/%s.debug", id, id + 2));
    TRY(dwarf_search_find(&files->dwarf_search, files->debug_info, path, paths));
    TRY(find_matches(search, (struct search_query){.identity = id}, paths));
    SCOPED(memory) char *fetched = NULL;
    if (search->may_download && !paths->count)
        TRY(debuginfod_fetch(&search->locator->servers, id, DEBUGINFOD_DEBUG_INFO, &fetched));
    return fetched ? text_list_add(paths, fetched) : NULL;
}

/* Only the DWARF itself says whether it has split units. They need .debug_addr, though, so without
 * that section no .dwo files are listed. */
static struct error *prepare_dwarf_search(const struct search *search, struct module_files *files) {
    struct dwarf_search *dwarf_search = &files->dwarf_search;
    dwarf_search->sysroot = search->locator->options->sysroot;
    if (has_path(search->module))
        TRY(path_for_siblings(search->module, &dwarf_search->recorded_path));
    if (elf_file_section_size(files->debug_info, ".debug_addr"))
        TRY(find_matches(search, (struct search_query){.split_units = true},
                         &dwarf_search->dwo_files));
    return find_supplementary_files(search, files);
}

struct error *locator_find(struct locator *locator, const struct result *result,
                           const struct trace_module *module, bool may_download,
                           struct module_files *files) {
    *files = (struct module_files){0};
    if (!*module->identity)
        return NULL;
    SCOPED(candidates) struct candidates candidates = {.module = module, .files = files};
    struct search search = {locator, result, module, &candidates, may_download};
    for (size_t i = 0; i < COUNT_OF(search_steps) && !candidates_suffice(&candidates); i++)
        TRY(search_steps[i](&search));
    return files->debug_info ? prepare_dwarf_search(&search, files) : NULL;
}
