#include "collect/bundle/shelf.h"

#include "collect/bundle/skeleton.h"
#include "format/result/result.h"
#include "format/support/staged.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

enum {
    LONGEST_STEM = 40,
    BLOCK_SIZE = 1 << 16
};

/* A name that any file system and any tar can take. */
static void name_file(const struct shelf_request *request, struct shelved_file *file) {
    char stem[LONGEST_STEM + 1];
    size_t length = 0;
    for (const char *at = text_base_name(request->path); *at && length < LONGEST_STEM; at++)
        if (isalnum((unsigned char)*at) || (length && strchr("._+-", *at)))
            stem[length++] = *at;
    stem[length] = 0;
    (void)snprintf(file->name, sizeof file->name, MEMBER_FILES_PREFIX "%s%s%016" PRIx64, stem,
                   length ? "-" : "",
                   identity_hash(IDENTITY_HASH_START, bytes_of_text(request->identity)));
}

static struct error *checksum(const struct copy_output *out, uint32_t *crc) {
    SCOPED(memory) uint8_t *block = NULL;
    TRY_ALLOCATE(block, BLOCK_SIZE);
    *crc = 0;
    for (uint64_t at = 0; at < out->size;) {
        ssize_t count = TEMP_FAILURE_RETRY(pread(out->descriptor, block, BLOCK_SIZE, (off_t)at));
        if (count <= 0)
            return error_system(count ? errno : EIO, "cannot read %s back", out->name);
        *crc = bytes_crc(*crc, (struct bytes){block, (size_t)count});
        at += (size_t)count;
    }
    return NULL;
}

/* The file may have been written over in place since it was identified. */
static struct error *check_unchanged(const struct shelf_request *request) {
    SCOPED(elf_source) struct elf_source source = {0};
    SCOPED(memory) char *identity = NULL;
    TRY(elf_source_open(&source, request->descriptor));
    TRY(identity_of(&source, &identity));
    return strcmp(identity, request->identity) ? error_new("it was written over") : NULL;
}

static struct error *copy_in(const struct shelf *shelf, const struct shelf_request *request,
                             struct shelved_file *file) {
    SCOPED(memory) char *path = NULL;
    TRY(text_format(&path, "%s/%s", shelf->directory, file->name));
    TRY(folder_make_parents(path, PRIVATE_FOLDER));
    SCOPED(staged) struct staged staged = {0};
    TRY(staged_create_file(&staged, path));
    SCOPED(elf_source) struct elf_source source = {0};
    TRY(elf_source_open(&source, request->descriptor));
    struct copy_output out = {.descriptor = staged.descriptor, .name = file->name};
    TRY(request->whole ? whole_file_write(&source, &out) : skeleton_write(&source, &out));
    TRY(check_unchanged(request));
    file->size = out.size;
    TRY(checksum(&out, &file->crc));
    return staged_commit(&staged, STAGED_WITHOUT_SYNC);
}

struct error *shelf_add(struct shelf *shelf, const struct shelf_request *request,
                        struct shelved_file *file, uint64_t *added) {
    *added = 0;
    uint32_t number = 0;
    if (interner_find(&shelf->identities, bytes_of_text(request->identity), &number)) {
        *file = shelf->files.items[number];
        return NULL;
    }
    name_file(request, file);
    TRY(array_reserve(&shelf->files, 1));
    TRY(copy_in(shelf, request, file));
    TRY(interner_add(&shelf->identities, bytes_of_text(request->identity), &number));
    shelf->files.items[shelf->files.count++] = *file;
    *added = file->size;
    return NULL;
}

void shelf_cleanup(struct shelf *shelf) {
    free(shelf->directory);
    interner_cleanup(&shelf->identities);
    array_cleanup(&shelf->files);
}
