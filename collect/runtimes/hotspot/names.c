#include "collect/runtimes/hotspot/names.h"

#include "format/support/array.h"

/* Modified UTF-8 encodes each half of a surrogate pair on its own, in 3 bytes. */
static bool is_surrogate_pair(const uint8_t *text, size_t size) {
    return size >= 6 && text[0] == 0xed && text[1] >> 4 == 0xa && text[3] == 0xed &&
           text[4] >> 4 == 0xb;
}

static void put_text(struct buffer *out, struct bytes text, char separator) {
    for (size_t i = 0; i < text.size; i++) {
        const uint8_t *at = text.data + i;
        if (!is_surrogate_pair(at, text.size - i)) {
            buffer_put_fixed(out, 1, *at == '/' ? (uint8_t)separator : *at);
            continue;
        }
        uint32_t code = 0x10000 + ((at[1] & 0xfU) << 16 | (at[2] & 0x3fU) << 10 |
                                   (at[4] & 0xfU) << 6 | (at[5] & 0x3fU));
        buffer_put_fixed(out, 1, 0xf0 | code >> 18);
        for (int shift = 12; shift >= 0; shift -= 6)
            buffer_put_fixed(out, 1, 0x80 | (code >> shift & 0x3f));
        i += 5;
    }
}

/* Cuts off what the JVM appends to tell generated classes apart: an address, a serial number, or
 * both. */
static struct bytes without_serial(struct bytes name) {
    static const char *const numbered[] = {"$$Lambda$", "$Proxy", "/GeneratedMethodAccessor",
                                           "/GeneratedConstructorAccessor",
                                           "/GeneratedSerializationConstructorAccessor"};
    const uint8_t *address = name.size ? memmem(name.data, name.size, "+0x", 3) : NULL;
    if (address)
        name.size = (size_t)(address - name.data);
    size_t size = name.size;
    while (size && name.data[size - 1] >= '0' && name.data[size - 1] <= '9')
        size--;
    for (size_t i = 0; i < COUNT_OF(numbered); i++) {
        size_t length = strlen(numbered[i]);
        if (size >= length && !memcmp(name.data + size - length, numbered[i], length))
            name.size = size - (name.data[size - 1] == '$');
    }
    return name;
}

void java_put_name(struct buffer *out, const struct java_method_names *names) {
    put_text(out, without_serial(names->class_name), '.');
    buffer_put_text(out, ".");
    put_text(out, names->name, '/');
}

/* Gives the position after the type that begins at `at`. */
static size_t put_type(struct buffer *out, struct bytes signature, size_t at) {
    static const char primitives[][9] = {"Bbyte", "Cchar", "Ddouble", "Ffloat",
                                         "Iint",  "Jlong", "Sshort",  "Zboolean"};
    size_t dimensions = 0;
    for (; at + 1 < signature.size && signature.data[at] == '['; at++)
        dimensions++;
    uint8_t letter = signature.data[at++];
    if (letter == 'L') {
        size_t start = at;
        while (at < signature.size && signature.data[at] != ';')
            at++;
        put_text(out, (struct bytes){signature.data + start, at++ - start}, '.');
    }
    for (size_t i = 0; i < COUNT_OF(primitives); i++)
        if ((uint8_t)primitives[i][0] == letter)
            buffer_put_text(out, primitives[i] + 1);
    while (dimensions--)
        buffer_put_text(out, "[]");
    return at;
}

void java_put_full_name(struct buffer *out, const struct java_method_names *names) {
    java_put_name(out, names);
    buffer_put_text(out, "(");
    for (size_t at = 1; at < names->signature.size && names->signature.data[at] != ')';) {
        if (at > 1)
            buffer_put_text(out, ", ");
        at = put_type(out, names->signature, at);
    }
    buffer_put_text(out, ")");
}

void java_put_source_file(struct buffer *out, const struct java_method_names *names) {
    struct bytes folder = names->class_name;
    while (folder.size && folder.data[folder.size - 1] != '/')
        folder.size--;
    if (names->source_file.size)
        put_text(out, folder, '/');
    put_text(out, names->source_file, '/');
}
