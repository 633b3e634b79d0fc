#include "report/output/protobuf.h"

enum {
    WIRE_VARINT = 0,
    WIRE_SIZED = 2,
    WIRE_TYPE_BITS = 3,
};

void protobuf_put_number(struct buffer *out, unsigned field, uint64_t number) {
    if (!number)
        return;
    buffer_put_varint(out, field << WIRE_TYPE_BITS | WIRE_VARINT);
    buffer_put_varint(out, number);
}

void protobuf_put_bytes(struct buffer *out, unsigned field, struct bytes bytes) {
    buffer_put_varint(out, field << WIRE_TYPE_BITS | WIRE_SIZED);
    buffer_put_sized(out, bytes);
}

void protobuf_move(struct buffer *out, unsigned field, struct buffer *inner) {
    protobuf_put_bytes(out, field, buffer_bytes(inner));
    out->failed |= inner->failed;
    inner->size = 0;
}
