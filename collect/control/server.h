/* The collector's end of the control socket. It never waits for a client, and hears only the user
 * who owns the collection, and root. What the commands do is not its concern. */
#pragma once

#include "collect/control/protocol.h"
#include "format/support/array.h"
#include "format/support/bytes.h"

struct control_server {
    int directory;      /* not owned */
    int listener;       /* -1 if it is closed */
    ARRAY(int) unheard; /* connections whose request has not come yet */
};

struct control_request {
    int connection; /* the receiver's, to reply on and close */
    enum control_command command;
    char text[LONGEST_REQUEST];
};

MUST_USE struct error *control_server_open(struct control_server *server, int directory);
/* Whether a request came. */
bool control_server_next(struct control_server *server, struct control_request *request);
/* Ends the reply, and leaves the connection open. A client that has gone is no error. */
void control_reply(int connection, bool done, struct bytes text);
/* Removes the socket. A zeroed server has none. */
void control_server_cleanup(struct control_server *server);
