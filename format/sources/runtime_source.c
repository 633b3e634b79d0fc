#include "format/sources/runtime_source.h"

#include "format/support/text.h"

#include <ctype.h>
#include <sys/param.h>

enum {
    MAX_HEAD_LINES = 40 /* from a function's first decorator or its name to its first statement */
};

/* ---- Paths */

static const char *const package_folders[] = {"/site-packages/", "/dist-packages/",
                                              "/node_modules/"};
static const char *const language_prefixes[] = {"<frozen ", "node:", "java/",
                                                "javax/",   "jdk/",  "sun/"};

/* What follows the last of `folder` in a path, or NULL. */
static const char *after_last(const char *path, const char *folder) {
    const char *rest = NULL;
    for (const char *at = path; (at = strstr(at, folder)); at++)
        rest = at + strlen(folder);
    return rest;
}

/* The part of a library's path that is the same wherever that is installed; NULL for the program's
 * own files. */
static const char *library_part(const char *path, enum source_origin *origin) {
    const char *part = NULL;
    for (size_t i = 0; i < COUNT_OF(package_folders); i++) {
        const char *rest = after_last(path, package_folders[i]);
        part = rest && (!part || rest > part) ? rest : part;
    }
    *origin = part ? ORIGIN_PACKAGE : ORIGIN_LANGUAGE;
    for (size_t i = 0; !part && i < COUNT_OF(language_prefixes); i++)
        part = text_starts_with(path, language_prefixes[i]) ? path : NULL;
    if (part)
        return part;
    const char *version = after_last(path, "/lib/python3.");
    version = version ? version : after_last(path, "/lib64/python3.");
    part = version ? strchr(version, '/') : NULL;
    *origin = part ? ORIGIN_LANGUAGE : ORIGIN_PROGRAM;
    return part ? part + 1 : NULL;
}

enum source_origin runtime_source_origin(const char *path) {
    enum source_origin origin = ORIGIN_PROGRAM;
    (void)library_part(path, &origin);
    return origin;
}

/* How many names of a path tell what the file is, and not where it was put. */
static size_t count_telling_names(const char *path) {
    const char *part = library_part(path, &(enum source_origin){0});
    if (!part)
        return strcmp(text_base_name(path), "__init__.py") ? 1 : 2;
    size_t count = 1;
    for (; (part = strchr(part, '/')); part++)
        count++;
    return count;
}

size_t runtime_source_likeness(const char *left, const char *right) {
    size_t shared = 0;
    const char *one = left + strlen(left);
    const char *other = right + strlen(right);
    for (; one > left && other > right && one[-1] == other[-1]; one--, other--)
        shared += one[-1] == '/';
    shared += (one == left || one[-1] == '/') && (other == right || other[-1] == '/');
    return shared >= MAX(count_telling_names(left), count_telling_names(right)) ? shared : 0;
}

bool runtime_source_has_extension(const char *path) {
    static const char *const extensions[] = {".py",  ".js", ".mjs",   ".cjs", ".ts",   ".mts",
                                             ".cts", ".kt", ".scala", ".clj", ".java", ".groovy"};
    for (size_t i = 0; i < COUNT_OF(extensions); i++)
        if (text_has_extension(path, extensions[i]))
            return true;
    return false;
}

/* ---- Text */

/* The last part of a qualified name. */
static const char *simple_name(const char *name) {
    const char *start = name + strlen(name);
    while (start > name && !strchr(". ", start[-1]))
        start--;
    return start;
}

/* Java calls its lambdas lambda$main$0. */
bool runtime_name_is_anonymous(const char *name) {
    name = simple_name(name);
    return !*name || strchr("<(", *name) || text_starts_with(name, "lambda$");
}

static bool is_word_byte(uint8_t byte) {
    return isalnum(byte) || byte == '_' || byte == '$';
}

static bool has_word(const struct text_line *line, const char *word) {
    size_t size = strlen(word);
    for (size_t at = 0; line && at + size <= line->text.size; at++) {
        const uint8_t *text = line->text.data + at;
        if (!memcmp(text, word, size) && (!at || !is_word_byte(text[-1])) &&
            (at + size == line->text.size || !is_word_byte(text[size])))
            return true;
    }
    return false;
}

static size_t indentation(const struct text_line *line) {
    size_t count = 0;
    while (count < line->text.size && isspace(line->text.data[count]))
        count++;
    return count;
}

/* The last line of the block that begins on line `first`. A closing bracket may end its head. */
static uint32_t end_of_indented_block(const struct source_text *text, uint32_t first) {
    size_t depth = indentation(source_text_line(text, first));
    uint32_t last = first;
    for (const struct text_line *line = source_text_line(text, first + 1);
         line && line->number - first < MAX_LISTING_LINES;
         line = source_text_line(text, line->number + 1)) {
        size_t indent = indentation(line);
        if (indent == line->text.size || line->text.data[indent] == '#')
            continue;
        if (indent <= depth && line->text.data[indent] != ')')
            break;
        last = line->number;
    }
    return last;
}

/* Python records the line of the first decorator. */
static bool find_python_function(const struct source_text *text, const char *name,
                                 struct line_range *lines) {
    const struct text_line *line = source_text_line(text, lines->first);
    bool is_decorated =
        indentation(line) < line->text.size && line->text.data[indentation(line)] == '@';
    for (uint32_t i = 0; i < (is_decorated ? MAX_HEAD_LINES : 1); i++) {
        line = source_text_line(text, lines->first + i);
        if ((has_word(line, "def") || has_word(line, "class")) && has_word(line, name)) {
            lines->last = end_of_indented_block(text, line->number);
            return true;
        }
    }
    return false;
}

/* Java records the line of the first statement, which may be a call of the method itself. A
 * compiler makes up methods, and JavaScript names a function after whatever it is assigned to, so a
 * name that is not found proves nothing. */
static void find_braced_function(const struct source_text *text, const char *name, bool is_java,
                                 struct line_range *lines) {
    uint32_t line = lines->first;
    for (uint32_t back = 0; back < MIN(line, is_java ? MAX_HEAD_LINES : 1U); back++) {
        if (!has_word(source_text_line(text, line - back), name))
            continue;
        uint32_t end = source_text_function_end(text, line - back);
        const struct bytes head = source_text_line(text, line - back)->text;
        bool is_statement = head.size && head.data[head.size - 1] == ';';
        if (end >= line && !is_statement) {
            *lines = (struct line_range){line - back, end};
            return;
        }
    }
}

/* The folders in the path of a Java file are its package. Other packages have files of its name. */
static bool is_of_package(const struct source_text *text, const char *path) {
    SCOPED(buffer) struct buffer package = {0};
    for (const char *at = path; at + 1 < text_base_name(path); at++)
        buffer_put(&package, *at == '/' ? "." : at, 1);
    const char *name = buffer_text(&package);
    for (size_t i = 0; *name && i < text->lines.count; i++)
        if (has_word(&text->lines.items[i], "package") && has_word(&text->lines.items[i], name))
            return true;
    return !*name;
}

bool runtime_source_find_function(const struct source_text *text, const struct profile *profile,
                                  const struct profile_function *function,
                                  struct line_range *lines) {
    const char *name = profile_text(profile, function->name);
    const char *path = profile_text(profile, function->source_file);
    *lines = (struct line_range){function->line};
    if (!source_text_line(text, function->line))
        return !function->line;
    bool is_java = text_has_extension(path, ".java");
    if (is_java && !is_of_package(text, path))
        return false;
    if (runtime_name_is_anonymous(name))
        return true;
    if (text_has_extension(path, ".py"))
        return find_python_function(text, simple_name(name), lines);
    find_braced_function(text, simple_name(name), is_java, lines);
    return true;
}
