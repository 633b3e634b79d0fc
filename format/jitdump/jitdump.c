#include "format/jitdump/jitdump.h"

#include "format/jitdump/details.h"
#include "format/support/text.h"

#include <sys/param.h>

enum {
    /* An address whose code is replaced more often has no name from then on. */
    MAX_SYMBOLS_OF_ADDRESS = 200,
    /* Code counts as replaced if more than half of so many bytes differ. Runtimes also patch it. */
    COMPARED_SIZE = 64,
};

/* Times are signed here, since code may be older than the trace. */
static const int64_t undated = INT64_MIN;
/* A record may be this much later than the time at which the reading of its file began. */
static const int64_t max_time_ahead = INT64_C(60) * 1000 * 1000 * 1000;

struct source {
    struct jitdump_file file;
    bool is_inherited;
    int64_t forked;
    int64_t complete_until; /* all records up to this time have been read */
};

/* What an address holds from `since` on. */
struct contents {
    struct jitdump_code code; /* its size is 0 if the address has no certain name */
    int64_t since;
    struct source *source;
};

struct sampled_address {
    uint64_t address;
    int64_t from; /* the samples that may still need a symbol lie in [from, to] */
    int64_t to;
    int64_t compared; /* when the process's memory was last seen to hold the contents */
    struct contents contents;
    bool is_frame;
    bool is_new;     /* the records from before its first sample have yet to be read */
    bool is_settled; /* no further record can concern its samples so far */
    bool is_stored;  /* the contents have their symbol */
    bool has_name;   /* its last symbol is not [unknown] */
    uint8_t symbols;
};

/* A symbol that is to be stored. */
struct choice {
    uint64_t address;
    uint64_t code_start; /* at that time. `contents` gets the load of moved code */
    struct contents contents;
};

struct jitdump_names {
    struct jitdump_process process;
    struct source sources[MAX_JITDUMP_FILES];
    size_t source_count;
    ARRAY(struct sampled_address) addresses;
    size_t sorted_count; /* the addresses up to here are sorted and distinct */

    /* These are used within one update. */
    int64_t now;
    struct source *source; /* that is being read */
    uint64_t new_from;     /* its records from this position on have not been read before */
    ARRAY(struct choice) choices;
    struct code_details details;
    struct contents detailed; /* whose details those are */
};

bool jitdump_has_name(const char *path) {
    return text_starts_with(text_base_name(path), "jit-") &&
           (text_ends_with(path, ".dump") || text_ends_with(path, ".dump (deleted)"));
}

struct error *jitdump_names_create(struct jitdump_process process, struct jitdump_names **names) {
    TRY_ALLOCATE(*names, 1);
    (*names)->process = process;
    return NULL;
}

void jitdump_names_destroy(struct jitdump_names *names) {
    if (!names)
        return;
    for (size_t i = 0; i < names->source_count; i++)
        jitdump_file_cleanup(&names->sources[i].file);
    array_cleanup(&names->addresses);
    array_cleanup(&names->choices);
    code_details_cleanup(&names->details);
    free(names);
}

void jitdump_names_add_file(struct jitdump_names *names, int descriptor, bool is_inherited,
                            uint64_t forked) {
    if (names->source_count < MAX_JITDUMP_FILES)
        names->sources[names->source_count++] =
            (struct source){{.descriptor = descriptor}, is_inherited, (int64_t)forked};
}

/* ---- Sampled addresses */

static void merge_hit(struct sampled_address *known, const struct sampled_address *hit) {
    known->from = known->is_settled ? hit->from : MIN(known->from, hit->from);
    known->to = MAX(known->to, hit->to);
    known->is_frame |= hit->is_frame;
    known->is_settled = false;
}

static int compare_addresses(const void *left, const void *right) {
    return COMPARE(((const struct sampled_address *)left)->address,
                   ((const struct sampled_address *)right)->address);
}

/* Equal addresses are all new, so their order does not matter. */
static void sort_addresses(struct jitdump_names *names) {
    if (names->sorted_count == names->addresses.count)
        return;
    array_sort(&names->addresses, compare_addresses);
    struct sampled_address *items = names->addresses.items;
    size_t kept = 1;
    for (size_t i = 1; i < names->addresses.count; i++) {
        if (items[i].address == items[kept - 1].address)
            merge_hit(&items[kept - 1], &items[i]);
        else
            items[kept++] = items[i];
    }
    names->sorted_count = names->addresses.count = kept;
}

struct error *jitdump_names_add_hit(struct jitdump_names *names, uint64_t address, bool is_frame,
                                    uint64_t from, uint64_t to) {
    struct sampled_address hit = {
        address,       (int64_t)from, (int64_t)to, .contents.since = undated, .is_frame = is_frame,
        .is_new = true};
    if (names->addresses.count > 2 * names->sorted_count + 1024)
        sort_addresses(names);
    __typeof__(names->addresses) sorted = {names->addresses.items, names->sorted_count};
    size_t rank = array_count_up_to(&sorted, address, address);
    if (!rank || sorted.items[rank - 1].address != address)
        return array_push(&names->addresses, hit);
    merge_hit(&sorted.items[rank - 1], &hit);
    return NULL;
}

/* ---- Choosing the symbols */

/* Chooses a symbol for the contents if samples from before `until` need it. Code that is left out
 * still has to end the name before it. */
static struct error *choose(struct jitdump_names *names, struct sampled_address *sampled,
                            int64_t until) {
    struct contents contents = sampled->contents;
    if (sampled->is_stored || contents.since > sampled->to)
        return NULL;
    /* A word that points just past the code is a pointer to the next function. */
    bool is_named =
        contents.code.size && sampled->from < until &&
        (sampled->is_frame || sampled->address + 1 - contents.code.start < contents.code.size) &&
        sampled->symbols < MAX_SYMBOLS_OF_ADDRESS;
    if (!is_named && !sampled->has_name)
        return NULL;
    sampled->is_stored = sampled->has_name = is_named;
    sampled->symbols++;
    contents.code.size = is_named ? contents.code.size : 0;
    return array_push(&names->choices,
                      (struct choice){sampled->address, contents.code.start, contents});
}

static struct error *replace_contents(struct jitdump_names *names, struct sampled_address *sampled,
                                      struct contents next) {
    const struct jitdump_code *code = &sampled->contents.code;
    bool is_repeated = code->size && code->size == next.code.size &&
                       code->start == next.code.start && code->timestamp == next.code.timestamp &&
                       code->index == next.code.index;
    if (next.since < sampled->contents.since || is_repeated)
        return NULL;
    if (next.since != undated)
        TRY(choose(names, sampled, next.since));
    else if (sampled->contents.source)
        next.code.size = 0;
    sampled->contents = next;
    sampled->is_stored = false;
    return NULL;
}

/* Ends the name of the contents at some time after `after`. */
static struct error *end_contents(struct jitdump_names *names, struct sampled_address *sampled,
                                  int64_t after) {
    struct contents *contents = &sampled->contents;
    return replace_contents(
        names, sampled,
        (struct contents){.since = MAX(after, contents->since), .source = contents->source});
}

static struct error *replace_in_range(struct jitdump_names *names, uint64_t start,
                                      const struct jitdump_code *code, struct contents next) {
    for (size_t i = array_count_up_to(&names->addresses, address, start + code->size - 1);
         i && names->addresses.items[i - 1].address >= start; i--) {
        struct sampled_address *sampled = &names->addresses.items[i - 1];
        if (sampled->is_new || code->record >= names->new_from)
            TRY(replace_contents(names, sampled, next));
    }
    return NULL;
}

static int64_t time_of(const struct jitdump_names *names, const struct source *source,
                       uint64_t timestamp) {
    int64_t time = (int64_t)(timestamp - names->process.zero);
    bool is_plausible = timestamp && timestamp <= INT64_MAX && time <= names->now + max_time_ahead;
    return is_plausible && !source->file.has_cycle_counts && !names->process.lacks_clock ? time
                                                                                         : undated;
}

/* A forked process has its ancestor's code from before the fork. It may also write its own records
 * into the ancestor's file. */
static struct error *take_code(void *context, const struct jitdump_code *code) {
    struct jitdump_names *names = context;
    struct source *source = names->source;
    struct contents next = {*code, time_of(names, source, code->timestamp), source};
    if (code->pid != names->process.pid) {
        bool is_ancestors = source->is_inherited || names->process.pid;
        if (code->pid != source->file.pid || (is_ancestors && next.since > source->forked))
            return NULL;
        next.since = is_ancestors && !source->forked ? undated : next.since;
    }
    if (code->old_start && next.since != undated)
        TRY(replace_in_range(names, code->old_start, code,
                             (struct contents){.since = next.since, .source = source}));
    return replace_in_range(names, code->start, code, next);
}

static struct error *read_source(struct jitdump_names *names, struct source *source,
                                 bool has_new_addresses) {
    if (jitdump_file_poll(&source->file))
        for (size_t i = 0; i < names->addresses.count; i++)
            if (names->addresses.items[i].contents.source == source)
                TRY(end_contents(names, &names->addresses.items[i], source->complete_until));
    names->source = source;
    names->new_from = source->file.position;
    if (has_new_addresses)
        jitdump_file_rewind(&source->file);
    TRY(jitdump_file_read(&source->file, take_code, names));
    int64_t last = time_of(names, source, source->file.last_timestamp);
    bool is_past_fork = source->is_inherited && last > source->forked;
    source->complete_until =
        jitdump_file_may_lag(&source->file) && !is_past_fork ? last : names->now;
    return NULL;
}

static struct error *read_details(struct jitdump_names *names, const struct contents *contents) {
    if (contents->source == names->detailed.source &&
        contents->code.record == names->detailed.code.record)
        return NULL;
    names->detailed = *contents;
    return code_details_read(&names->details, &names->process, &contents->source->file,
                             &contents->code);
}

/* The record of the code that has replaced the known code may still be in the writer's buffer, and
 * never be written. So the memory is compared with the code in the file. */
static struct error *compare_with_memory(struct jitdump_names *names,
                                         struct sampled_address *sampled) {
    const struct contents *contents = &sampled->contents;
    if (!names->process.read_memory || contents->code.size < COMPARED_SIZE ||
        contents->code.old_start)
        return NULL;
    int64_t certain_until = MAX(contents->source->complete_until, sampled->compared);
    if (sampled->to <= certain_until)
        return NULL;
    TRY(read_details(names, contents));
    uint64_t offset =
        MIN(sampled->address - contents->code.start, contents->code.size - COMPARED_SIZE);
    uint8_t present[COMPARED_SIZE];
    if (offset + COMPARED_SIZE > names->details.code.size ||
        !names->process.read_memory(names->process.context, contents->code.start + offset, present,
                                    sizeof present))
        return NULL;
    size_t differing = 0;
    for (size_t i = 0; i < COMPARED_SIZE; i++)
        differing += present[i] != names->details.code.data[offset + i];
    if (differing > COMPARED_SIZE / 2)
        return end_contents(names, sampled, certain_until);
    sampled->compared = names->now;
    return NULL;
}

/* ---- Storing them */

/* The loads that the chosen moves of one file refer to. */
struct load_search {
    struct jitdump_file file;
    struct map positions; /* (index, size) -> 1 + a position in `loads` */
    ARRAY(struct jitdump_code) loads;
};

static void load_search_cleanup(struct load_search *search) {
    jitdump_file_cleanup(&search->file);
    map_cleanup(&search->positions);
    array_cleanup(&search->loads);
}

/* Two loads with one index leave the move without a name. */
static struct error *note_load(void *context, const struct jitdump_code *code) {
    struct load_search *search = context;
    uint64_t position = code->old_start ? 0 : map_get(&search->positions, code->index, code->size);
    if (position) {
        struct jitdump_code *load = &search->loads.items[position - 1];
        *load = load->record ? (struct jitdump_code){.record = load->record} : *code;
    }
    return NULL;
}

static bool is_move_in(const struct contents *contents, const struct source *source) {
    return contents->source == source && contents->code.size && contents->code.old_start;
}

static struct error *replace_moves_by_loads(struct jitdump_names *names, struct source *source) {
    SCOPED(load_search) struct load_search search = {{.descriptor = source->file.descriptor}};
    for (size_t i = 0; i < names->choices.count; i++) {
        const struct contents *contents = &names->choices.items[i].contents;
        if (is_move_in(contents, source)) {
            TRY(array_push(&search.loads, (struct jitdump_code){0}));
            TRY(map_put(&search.positions, contents->code.index, contents->code.size,
                        search.loads.count));
        }
    }
    if (!search.loads.count)
        return NULL;
    (void)jitdump_file_poll(&search.file);
    TRY(jitdump_file_read(&search.file, note_load, &search));
    for (size_t i = 0; i < names->choices.count; i++) {
        struct contents *contents = &names->choices.items[i].contents;
        if (is_move_in(contents, source))
            contents->code =
                search.loads
                    .items[map_get(&search.positions, contents->code.index, contents->code.size) -
                           1];
    }
    return NULL;
}

static struct error *store(struct jitdump_names *names, const struct choice *choice,
                           struct buffer *records) {
    const struct trace_symbol unknown = {
        names->process.module, choice->address, 1, (uint64_t)MAX(choice->contents.since, 0),
        NAME_UNKNOWN,          choice->address};
    struct trace_symbol named = unknown;
    named.code_start = choice->code_start;
    if (choice->contents.code.size) {
        TRY(read_details(names, &choice->contents));
        TRY(code_details_describe(&names->details, choice->address - choice->code_start, &named));
    }
    record_put(records, RECORD_SYMBOL,
               choice->contents.code.size && *named.name ? &named : &unknown);
    return buffer_check(records);
}

struct error *jitdump_names_update(struct jitdump_names *names, uint64_t now,
                                   struct buffer *records) {
    names->now = (int64_t)now;
    names->detailed.source = NULL;
    sort_addresses(names);
    bool has_new_addresses = false;
    for (size_t i = 0; i < names->addresses.count; i++)
        has_new_addresses |= names->addresses.items[i].is_new;
    int64_t complete_until = names->now;
    for (size_t i = 0; i < names->source_count; i++) {
        TRY(read_source(names, &names->sources[i], has_new_addresses));
        complete_until = MIN(complete_until, names->sources[i].complete_until);
    }
    for (size_t i = 0; i < names->addresses.count; i++) {
        struct sampled_address *sampled = &names->addresses.items[i];
        TRY(compare_with_memory(names, sampled));
        TRY(choose(names, sampled, INT64_MAX));
        sampled->is_new = false;
        sampled->is_settled = sampled->to <= complete_until;
    }
    for (size_t i = 0; i < names->source_count; i++)
        TRY(replace_moves_by_loads(names, &names->sources[i]));
    for (size_t i = 0; i < names->choices.count; i++)
        TRY(store(names, &names->choices.items[i], records));
    array_cleanup(&names->choices);
    code_details_cleanup(&names->details);
    return NULL;
}
