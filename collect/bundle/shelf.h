/* The files under raw/files/ of the result that is being collected, one for each identity. It is
 * for one thread, and blocks on the file system. */
#pragma once

#include "format/support/interner.h"

struct shelved_file {
    char name[96]; /* of the member */
    uint64_t size;
    uint32_t crc;
};

struct shelf {
    char *directory; /* of the result; set by the caller, and freed with the shelf */
    struct interner identities;
    ARRAY(struct shelved_file) files; /* by the identity's number */
};

struct shelf_request {
    int descriptor;
    const char *path;
    const char *identity;
    bool whole; /* or only its skeleton */
};

/* `*added` is what the result grew by: 0 if the identity was there already. */
MUST_USE struct error *shelf_add(struct shelf *shelf, const struct shelf_request *request,
                                 struct shelved_file *file, uint64_t *added);
void shelf_cleanup(struct shelf *shelf);
