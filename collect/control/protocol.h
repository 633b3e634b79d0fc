/* How a second shell talks to a running collection: over a Unix socket inside the result's private
 * directory, one request and one reply. Both are a byte and then text. */
#pragma once

#include "collect/control_command.h"

#include <sys/un.h>

#define CONTROL_SOCKET_NAME ".control"

/* The first byte of a reply. */
enum {
    REPLY_DONE = '+',
    REPLY_FAILED = '-'
};

enum {
    LONGEST_REQUEST = 4096
};

/* By way of a descriptor, so that the directory's path may be of any length. */
struct sockaddr_un control_address(int directory);
