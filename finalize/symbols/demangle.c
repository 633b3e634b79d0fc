#include "finalize/symbols/demangle.h"

#include "format/support/text.h"

#include <libiberty/demangle.h>
#include <sys/param.h>

enum {
    /* libiberty's own limit refuses real names of 1 KB. Its stack grows with the length. */
    LONGEST_MANGLED = 16384,
    HASH_DIGITS = 16
};

/* A dot is part of the name in Go and elsewhere, so only these count as suffixes. */
static const struct suffix {
    const char *word;
    bool numbered; /* a number must follow */
    enum copy_kind kind;
} suffixes[] = {
    {".cold", false, COPY_COLD},        {".part", true, COPY_PART},
    {".__part", true, COPY_COLD},       {".constprop", true, COPY_CLONE},
    {".isra", true, COPY_CLONE},        {".clone", true, COPY_CLONE},
    {".specialized", true, COPY_CLONE}, {".localalias", false, COPY_CLONE},
    {".lto_priv", true, COPY_MAIN},     {".llvm", true, COPY_MAIN},
    {".__uniq", true, COPY_MAIN},       {"", true, COPY_MAIN},
};

static bool ends_word(char letter) {
    return !letter || letter == '.' || letter == '@';
}

static const struct suffix *match_suffix(const char *text) {
    for (const struct suffix *suffix = suffixes; suffix < suffixes + COUNT_OF(suffixes); suffix++) {
        if (!text_starts_with(text, suffix->word))
            continue;
        const char *rest = text + strlen(suffix->word);
        size_t digits = *rest == '.' ? strspn(rest + 1, "0123456789") : 0;
        if (suffix->numbered ? digits && ends_word(rest[1 + digits]) : ends_word(*rest))
            return suffix;
    }
    return NULL;
}

bool symbol_is_mangled(const char *symbol) {
    return text_starts_with(symbol, "_Z") ||
           (text_starts_with(symbol, "_R") && symbol[2] && strchr("CIMNXY", symbol[2]));
}

/* Rust's older mangling has dots of its own, up to the hash that ends it: 17h0123456789abcdefE. */
static size_t rust_hash_end(const char *symbol) {
    for (const char *at = symbol; (at = strstr(at, "17h")); at++)
        if (strspn(at + 3, "0123456789abcdef") == HASH_DIGITS && at[3 + HASH_DIGITS] == 'E')
            return (size_t)(at - symbol) + 3 + HASH_DIGITS;
    return 0;
}

struct symbol_parts symbol_split(const char *symbol) {
    size_t size = *symbol ? 1 + strcspn(symbol + 1, "@") : 0;
    struct symbol_parts parts = {size, size, COPY_MAIN};
    bool mangled = symbol_is_mangled(symbol);
    bool first_dot = true;
    for (size_t at = 1 + (mangled ? rust_hash_end(symbol) : 0); at < size; at++) {
        if (symbol[at] != '.' || symbol[at - 1] == '.' || symbol[at + 1] == '.')
            continue;
        const struct suffix *suffix = match_suffix(symbol + at);
        /* A bare number after another word is that word's: main._omp_fn.0, runtime.init.0. */
        if (mangled || (suffix && (*suffix->word || first_dot)))
            parts.stem_size = MIN(parts.stem_size, at);
        if (suffix && suffix->kind != COPY_MAIN) {
            parts.family_size = MIN(parts.family_size, at);
            parts.kind = MAX(parts.kind, suffix->kind);
        }
        first_dot = false;
    }
    return parts;
}

static void append(const char *text, size_t size, void *buffer) {
    buffer_put(buffer, text, size);
}

/* Each of these three is false for another language's symbol, and may leave scraps in `out`. */
static bool demangle_rust(struct buffer *out, const char *stem, int options) {
    return symbol_is_mangled(stem) && rust_demangle_callback(stem, options, append, out);
}

static bool demangle_cplusplus(struct buffer *out, const char *stem, int options) {
    return text_starts_with(stem, "_Z") &&
           cplus_demangle_v3_callback(stem, options | DMGL_NO_RECURSE_LIMIT, append, out);
}

/* gfortran writes __module_MOD_procedure, with the names in lower case. */
static bool demangle_fortran(struct buffer *out, const char *stem, int options) {
    (void)options;
    if (!text_starts_with(stem, "__"))
        return false;
    const char *module = stem + 2;
    size_t size = strspn(module, "abcdefghijklmnopqrstuvwxyz0123456789_.");
    if (size < 2 || !text_starts_with(module + size - 1, "_MOD_") || !module[size + 4])
        return false;
    buffer_printf(out, "%.*s::%s", (int)size - 1, module, module + size + 4);
    return true;
}

/* Rust's older mangling is valid C++ too, so Rust comes first. */
static bool (*const demanglers[])(struct buffer *, const char *,
                                  int) = {demangle_rust, demangle_cplusplus, demangle_fortran};

static void demangle_into(struct buffer *out, const char *stem, int options) {
    for (size_t i = 0; i < COUNT_OF(demanglers) && strlen(stem) <= LONGEST_MANGLED; i++) {
        out->size = 0;
        if (demanglers[i](out, stem, options | DMGL_ANSI))
            return;
    }
    out->size = 0;
    buffer_put_text(out, stem);
}

/* Such as [abi:cxx11], which nobody wrote in the source. */
static void remove_abi_tags(struct buffer *name) {
    for (const char *tag; (tag = strstr(buffer_text(name), "[abi:")) && strchr(tag, ']');) {
        size_t start = (size_t)(tag - (const char *)name->data);
        size_t size = strcspn(tag, "]") + 1;
        name->size -= size;
        memmove(name->data + start, name->data + start + size, name->size - start);
    }
}

struct error *symbol_demangle(const char *symbol, struct source_name *out) {
    SCOPED(memory) char *stem = NULL;
    TRY(text_from_bytes(&stem,
                        (struct bytes){(const uint8_t *)symbol, symbol_split(symbol).stem_size}));
    demangle_into(&out->name, stem, 0);
    remove_abi_tags(&out->name);
    demangle_into(&out->full, stem, DMGL_PARAMS | DMGL_RET_DROP);
    return error_first(buffer_check(&out->name), buffer_check(&out->full));
}

void source_name_cleanup(struct source_name *name) {
    buffer_cleanup(&name->name);
    buffer_cleanup(&name->full);
}
