/* Appends the fields of a Protocol Buffers message to a buffer. It knows no schema and reads
 * nothing. An inner message is built in a buffer of its own, and then put as a field. */
#pragma once

#include "format/support/buffer.h"

/* An integer or a flag; a negative int64 is given in two's complement. 0 is left out. */
void protobuf_put_number(struct buffer *out, unsigned field, uint64_t number);
void protobuf_put_bytes(struct buffer *out, unsigned field, struct bytes bytes);
/* `inner` holds a message or packed varints, and is left empty. If it has failed, so does `out`. */
void protobuf_move(struct buffer *out, unsigned field, struct buffer *inner);
