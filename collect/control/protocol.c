#include "collect/control/protocol.h"

#include <stdio.h>
#include <sys/socket.h>

struct sockaddr_un control_address(int directory) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    (void)snprintf(address.sun_path, sizeof address.sun_path,
                   "/proc/self/fd/%d/" CONTROL_SOCKET_NAME, directory);
    return address;
}
