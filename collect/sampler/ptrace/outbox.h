/* Carries records from the tracing thread to the one that owns the recording, so that neither waits
 * for the other. It is bounded: samples that do not fit are counted as lost. */
#pragma once

#include "collect/recording.h"

#include <pthread.h>

struct outbox {
    pthread_mutex_t lock;
    STAILQ_HEAD(parcels, parcel) parcels;
    size_t bytes;  /* in the parcels */
    uint64_t lost; /* samples, since the last delivery */
    int bell;      /* readable while there is something to deliver */
};

/* It is to be cleaned up even after a failure. */
MUST_USE struct error *outbox_open(struct outbox *outbox);
void outbox_cleanup(struct outbox *outbox);
/* Stamps the record with the present time, and copies it with all that it points to. */
MUST_USE struct error *outbox_post(struct outbox *outbox, struct kernel_record record);
MUST_USE struct error *outbox_deliver(struct outbox *outbox, struct recording *recording);
