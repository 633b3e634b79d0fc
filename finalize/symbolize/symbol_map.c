#include "finalize/symbolize/symbol_map.h"

#include "format/result/result.h"
#include "format/support/file.h"
#include "format/support/text.h"
#include "format/symbol_lines.h"

#include <ctype.h>
#include <sys/param.h>

enum {
    TAG_SHIFT = 56,
    MAX_COVERING = 254, /* a tag is an index below this, or TAG_UNDECIDED */
    TAG_UNDECIDED = 255,
    MAX_SEARCHED_RANGES = 1 << 14,
};

/* The collector reads a JIT map about once a second, so a line can be this much older than the time
 * at which it was seen. */
static const uint64_t reading_lag = 1200 * NANOSECONDS_PER_MILLISECOND;

struct covering_symbols {
    const struct trace_symbol *items[MAX_COVERING];
    size_t count;
    bool partial; /* the search stopped at a limit, so more symbols may cover the address */
};

struct error *symbol_map_add(struct symbol_map *symbols, const struct trace_symbol *symbol) {
    TRY(array_push(&symbols->all, symbol));
    symbols->has_unwinding |= symbol->row.size || jit_name_is_python_trampoline(symbol->name);
    return range_index_add(&symbols->index, symbol->start, symbol->start + symbol->size,
                           symbols->all.count - 1);
}

void symbol_map_finish(struct symbol_map *symbols) {
    range_index_finish(&symbols->index);
}

void symbol_map_cleanup(struct symbol_map *symbols) {
    array_cleanup(&symbols->all);
    range_index_cleanup(&symbols->index);
}

static bool is_from_jitdump(const struct trace_symbol *symbol) {
    return symbol->code_start;
}

/* A jitdump file tells more than a map, so where both name an address, only its symbols count. */
static void add_covering(struct covering_symbols *found, const struct trace_symbol *symbol) {
    bool has_jitdump = found->count && is_from_jitdump(found->items[0]);
    if (is_from_jitdump(symbol) && !has_jitdump)
        found->count = 0;
    if (is_from_jitdump(symbol) || !has_jitdump)
        found->items[found->count++] = symbol;
}

static void find_covering(const struct symbol_map *symbols, uint64_t address,
                          struct covering_symbols *found) {
    found->count = 0;
    found->partial = false;
    const struct indexed_range *ranges = symbols->index.ranges.items;
    size_t end = array_count_up_to(&symbols->index.ranges, start, address);
    for (size_t at = end; at && ranges[at - 1].max_end > address; at--) {
        if ((found->partial = found->count == MAX_COVERING || end - at == MAX_SEARCHED_RANGES))
            return;
        if (address < ranges[at - 1].end)
            add_covering(found, symbols->all.items[ranges[at - 1].item]);
    }
}

bool symbol_map_is_ambiguous(const struct symbol_map *symbols, uint64_t address) {
    if (!symbols->is_jit || address >> TAG_SHIFT)
        return false;
    struct covering_symbols found;
    find_covering(symbols, address, &found);
    return found.count > 1 ||
           (found.count && is_from_jitdump(found.items[0]) && found.items[0]->seen);
}

/* The collector writes a symbol with this name when a range's earlier name may no longer hold. */
static bool is_invalidation(const struct trace_symbol *symbol) {
    return !strcmp(symbol->name, NAME_UNKNOWN);
}

static bool is_later(const struct trace_symbol *symbol, const struct trace_symbol *other) {
    return symbol->seen != other->seen ? symbol->seen > other->seen : symbol > other;
}

/* Chooses the last symbol seen before the sample, or failing that the first seen after it. The
 * address is undecided if a symbol with another name may have been written just before the sample
 * and only been seen later. The times of a jitdump file are exact, so only the first rule applies.
 */
uint64_t symbol_map_tag(const struct symbol_map *symbols, uint64_t address, uint64_t time) {
    struct covering_symbols found;
    find_covering(symbols, address, &found);
    size_t choice = 0;
    for (size_t i = 1; i < found.count; i++) {
        const struct trace_symbol *best = found.items[choice];
        const struct trace_symbol *other = found.items[i];
        if (other->seen <= time ? best->seen > time || is_later(other, best)
                                : best->seen > time && is_later(best, other))
            choice = i;
    }
    bool undecided = !found.count || found.partial;
    bool is_exact = !undecided && is_from_jitdump(found.items[0]);
    undecided |= is_exact && found.items[choice]->seen > time;
    for (size_t i = 0; i < found.count && !undecided && !is_exact; i++) {
        const struct trace_symbol *best = found.items[choice];
        const struct trace_symbol *other = found.items[i];
        undecided = other->seen > time && !is_invalidation(other) &&
                    (other->seen - time < reading_lag || other->seen == best->seen) &&
                    !jit_names_agree(other->name, best->name);
    }
    return address | (uint64_t)(undecided ? TAG_UNDECIDED : choice) << TAG_SHIFT;
}

uint64_t symbol_map_untag(const struct symbol_map *symbols, uint64_t address) {
    return symbols->is_jit ? address & ((UINT64_C(1) << TAG_SHIFT) - 1) : address;
}

const struct trace_symbol *symbol_map_find(const struct symbol_map *symbols, uint64_t tagged) {
    struct covering_symbols found;
    find_covering(symbols, symbol_map_untag(symbols, tagged), &found);
    size_t choice = symbols->is_jit ? (size_t)(tagged >> TAG_SHIFT) : 0;
    return choice < found.count && !is_invalidation(found.items[choice]) ? found.items[choice]
                                                                         : NULL;
}

/* The kernel is written in C, where a dot in a name can only begin a clone's suffix. */
static struct jit_name split_name(const struct symbol_map *symbols,
                                  const struct trace_symbol *symbol) {
    if (symbol && symbols->is_jit) {
        struct jit_name parts = jit_name_read(symbol->name);
        if (!parts.source_file.size) {
            parts.source_file = bytes_of_text(symbol->function_file);
            parts.line = (uint32_t)symbol->function_line;
        }
        return parts;
    }
    const char *text = symbol ? symbol->name : NAME_UNKNOWN;
    struct bytes name = {(const uint8_t *)text, *text ? 1 + strcspn(text + 1, ".") : 0};
    return (struct jit_name){.name = name, .full_name = name};
}

static struct error *find_function(const struct symbol_map *symbols,
                                   const struct trace_symbol *symbol, struct map *functions,
                                   struct module_names *names, uint32_t *function_index) {
    struct jit_name parts = split_name(symbols, symbol);
    struct named_function function = {.line = parts.line, .flags = symbol ? 0 : FUNCTION_UNNAMED};
    TRY(interner_add(&names->strings, parts.name, &function.name));
    TRY(interner_add(&names->strings, parts.full_name, &function.full_name));
    TRY(interner_add(&names->strings, parts.source_file, &function.source_file));
    uint64_t found = map_get(functions, function.full_name, function.flags);
    if (!found) {
        TRY(array_push(&names->functions, function));
        found = names->functions.count;
        TRY(map_put(functions, function.full_name, function.flags, found));
    }
    *function_index = (uint32_t)found - 1;
    /* A kernel function starts at its symbol without a clone suffix, if that one is sampled. */
    uint64_t *start = &names->functions.items[*function_index].start_address;
    if (symbol && (!*start || (!symbols->is_jit && !symbol->name[parts.name.size])))
        *start = is_from_jitdump(symbol) ? symbol->code_start : symbol->start;
    return NULL;
}

struct error *symbol_map_resolve(const struct symbol_map *symbols, const struct name_query *queries,
                                 size_t count, struct module_names *names) {
    uint32_t empty = 0;
    TRY(interner_add(&names->strings, bytes_of_text(""), &empty));
    names->status = symbols->all.count ? MODULE_SYMBOLS : MODULE_UNNAMED;
    if (symbols->all.count)
        TRY(interner_add(&names->strings, bytes_of_text(MEMBER_SYMBOLS), &names->symbols_from));

    SCOPED(map) struct map functions = {0}; /* (full name, flags) -> index + 1 */
    for (size_t i = 0; i < count; i++) {
        const struct trace_symbol *symbol = symbol_map_find(symbols, queries[i].address);
        struct named_frame frame = {.line = symbol ? (uint32_t)symbol->line : 0};
        TRY(find_function(symbols, symbol, &functions, names, &frame.function));
        if (frame.line)
            TRY(interner_add(&names->strings, bytes_of_text(symbol->source_file),
                             &frame.source_file));
        TRY(array_push(&names->first_frames, (uint32_t)names->frames.count));
        TRY(array_push(&names->frames, frame));
    }
    return array_push(&names->first_frames, (uint32_t)names->frames.count);
}

/* ---- Names in a JIT map */

static struct bytes bytes_between(const char *start, const char *end) {
    return (struct bytes){(const uint8_t *)start, (size_t)(end - start)};
}

/* If the text [start, end) ends in ":NUMBER", points at that colon; else NULL. */
static const char *number_before(const char *start, const char *end) {
    const char *at = end;
    while (at > start && isdigit((unsigned char)at[-1]))
        at--;
    return at < end && at > start && at[-1] == ':' ? at - 1 : NULL;
}

/* V8: KIND:TIER NAME FILE:LINE:COLUMN, as in "JS:*parse /app/main.js:3:15". Node.js 18 has no
 * column. */
static bool parse_javascript(const char *text, struct jit_name *parts) {
    static const char *const kinds[] = {
        "JS:", "LazyCompile:", "Function:", "Script:", "Eval:", "InterpretedFunction:"};
    const char *name = NULL;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (text_starts_with(text, kinds[i]))
            name = text + strlen(kinds[i]);
    if (!name)
        return false;
    /* An o before the tier marks code that replaced a running loop. */
    name += name[0] == 'o' && (name[1] == '+' || name[1] == '*');
    name += strspn(name, "~^+*'");
    const char *end = name + strlen(name);
    const char *last = number_before(name, end);
    const char *line = last && number_before(name, last) ? number_before(name, last) : last;
    /* Both the name ("get size") and the file may contain spaces, so the usual beginnings of a file
     * are tried before the last space. */
    const char *space = strstr(name, " /");
    space = space ? space : strstr(name, " file:");
    space = space || !line ? space : memrchr(name, ' ', (size_t)(line - name));
    if (!line || !space || space > line)
        return false;
    *parts =
        (struct jit_name){space == name ? bytes_of_text("(anonymous)") : bytes_between(name, space),
                          bytes_between(name + (space == name), end),
                          bytes_between(space + 1, line), (uint32_t)strtoul(line + 1, NULL, 10)};
    return true;
}

/* HotSpot: TYPE CLASS.METHOD(PARAMETERS). */
static bool parse_java(const char *text, struct jit_name *parts) {
    const char *name = strchr(text, ' ');
    const char *parameters = strchr(text, '(');
    if (!name || !parameters || parameters < name || !text_ends_with(text, ")"))
        return false;
    name++;
    size_t length = (size_t)(parameters - name);
    if (memchr(name, ' ', length) || !memchr(name, '.', length))
        return false;
    *parts = (struct jit_name){.name = bytes_between(name, parameters),
                               .full_name = bytes_of_text(name)};
    return true;
}

bool jit_name_is_python_trampoline(const char *text) {
    return text_starts_with(text, "py::");
}

/* CPython: py::NAME:FILE. */
static bool parse_python(const char *text, struct jit_name *parts) {
    const char *name = jit_name_is_python_trampoline(text) ? text + strlen("py::") : "";
    const char *colon = strchr(name, ':');
    if (colon)
        *parts = (struct jit_name){bytes_between(name, colon), bytes_of_text(text),
                                   bytes_of_text(colon + 1)};
    return colon;
}

/* .NET: TYPE [ASSEMBLY] CLASS::METHOD(PARAMETERS)[TIER]. The types may name assemblies too. */
static bool parse_dotnet(const char *text, struct jit_name *parts) {
    const char *method = strstr(text, "::");
    const char *parameters = method ? strchr(method, '(') : NULL;
    const char *end = parameters ? strrchr(parameters, ')') : NULL;
    const char *name = NULL;
    for (const char *at = text; end && (at = strstr(at, " [")) && at < method;)
        if ((at += 2 + strcspn(at + 2, "] ")) < method && text_starts_with(at, "] "))
            name = at + 2;
    if (!name || (end[1] && end[1] != '['))
        return false;
    *parts = (struct jit_name){bytes_between(name, parameters), bytes_between(name, end + 1)};
    return true;
}

/* Julia: julia_NAME_NUMBER, where the number tells specializations apart. */
static bool parse_julia(const char *text, struct jit_name *parts) {
    bool is_julia = text_starts_with(text, "julia_") || text_starts_with(text, "japi1_") ||
                    text_starts_with(text, "japi3_");
    const char *name = is_julia ? strchr(text, '_') + 1 : "";
    const char *number = strrchr(name, '_');
    if (!number || number == name || !number[1] || number[1 + strspn(number + 1, "0123456789")])
        return false;
    parts->name = bytes_between(name, number);
    return true;
}

struct jit_name jit_name_read(const char *text) {
    struct jit_name parts = {.name = bytes_of_text(text), .full_name = bytes_of_text(text)};
    static bool (*const parsers[])(const char *, struct jit_name *) = {
        parse_javascript, parse_python, parse_dotnet, parse_julia, parse_java};
    for (size_t i = 0; i < COUNT_OF(parsers) && !parsers[i](text, &parts);)
        i++;
    return parts;
}

bool jit_names_agree(const char *left, const char *right) {
    return bytes_equal(jit_name_read(left).full_name, jit_name_read(right).full_name);
}

/* ---- A copy of /proc/kallsyms */

enum {
    MAX_KALLSYMS_SIZE = 1 << 28
};

struct kallsyms_symbol {
    struct trace_symbol symbol;
    uint8_t rank;
};

struct kallsyms {
    struct buffer text;                    /* holds the names */
    ARRAY(struct kallsyms_symbol) symbols; /* code symbols, at absolute addresses */
    uint64_t base;
    uint64_t end; /* _etext: the end of the code that stays after boot */
};

static void kallsyms_cleanup(struct kallsyms *kallsyms) {
    buffer_cleanup(&kallsyms->text);
    array_cleanup(&kallsyms->symbols);
}

static struct error *kallsyms_parse(struct kallsyms *kallsyms, const char *base) {
    buffer_put(&kallsyms->text, "", 1);
    TRY(buffer_check(&kallsyms->text));
    char *rest = (char *)kallsyms->text.data;
    for (char *text; (text = strsep(&rest, "\n")) && rest;) {
        struct kallsyms_line line;
        if (!kallsyms_line_parse(text, &line) || *line.module)
            continue;
        if (!strcmp(line.name, base))
            kallsyms->base = line.address;
        if (!strcmp(line.name, "_etext"))
            kallsyms->end = line.address;
        if (kallsyms_line_is_code(&line))
            TRY(array_push(&kallsyms->symbols,
                           (struct kallsyms_symbol){{.start = line.address, .name = line.name},
                                                    kallsyms_line_rank(&line)}));
    }
    return NULL;
}

/* Among aliases of equal rank, the first in the file wins. */
static int compare_symbols(const void *left_item, const void *right_item) {
    const struct kallsyms_symbol *left = left_item;
    const struct kallsyms_symbol *right = right_item;
    int order = COMPARE(left->symbol.start, right->symbol.start);
    order = order ? order : COMPARE(left->rank, right->rank);
    return order ? order : COMPARE(left->symbol.name, right->symbol.name);
}

/* Converts the symbols to offsets from the base. kallsyms has no sizes, so each symbol ends where
 * the next begins. */
static struct error *kallsyms_index(struct kallsyms *kallsyms, struct symbol_map *index) {
    array_sort(&kallsyms->symbols, compare_symbols);
    struct kallsyms_symbol *previous = NULL;
    for (size_t i = 0; i < kallsyms->symbols.count; i++) {
        struct kallsyms_symbol *next = &kallsyms->symbols.items[i];
        if (next->symbol.start < kallsyms->base || next->symbol.start > kallsyms->end)
            continue;
        next->symbol.start -= kallsyms->base;
        if (previous && previous->symbol.start == next->symbol.start)
            continue;
        if (previous && previous->rank != KALLSYMS_NO_FUNCTION) {
            previous->symbol.size = next->symbol.start - previous->symbol.start;
            TRY(symbol_map_add(index, &previous->symbol));
        }
        previous = next;
    }
    symbol_map_finish(index);
    return NULL;
}

struct error *kallsyms_resolve(const char *path, const char *base, const struct name_query *queries,
                               size_t count, struct module_names *names) {
    SCOPED(kallsyms) struct kallsyms kallsyms = {0};
    SCOPED(symbol_map) struct symbol_map index = {0};
    SCOPED(error) struct error *error = file_read(path, MAX_KALLSYMS_SIZE, &kallsyms.text);
    if (error_is_no_memory(error))
        return TAKE(error);
    if (!error && *base)
        TRY(kallsyms_parse(&kallsyms, base));
    if (kallsyms.base)
        TRY(kallsyms_index(&kallsyms, &index));
    TRY(symbol_map_resolve(&index, queries, count, names));
    return index.all.count
               ? interner_add(&names->strings, bytes_of_text(path), &names->symbols_from)
               : NULL;
}
