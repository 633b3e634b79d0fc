/* What --command can ask of a running collection. Each value is the first byte of its request, so
 * it stays the same from version to version. */
#pragma once

enum control_command {
    COMMAND_NONE,
    COMMAND_PAUSE = 'p',
    COMMAND_RESUME = 'r',
    COMMAND_MARK = 'm', /* the text is the mark's */
    COMMAND_STATUS = '?',
    COMMAND_SNAPSHOT = 'c', /* the reply is a count of chunks, a line break, and a manifest */
    COMMAND_STOP = 's',
    COMMAND_DETACH = 'd',
};
