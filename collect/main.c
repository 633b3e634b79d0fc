/* prof-collect: targets in, a raw result out. */
#include "collect/session.h"
#include "format/support/console.h"

#include <fcntl.h>

/* If a standard descriptor is closed, a file of the result must not get its number and then our
 * messages. The stand-in is closed on exec, so the target still finds it closed. */
static void guard_standard_descriptors(void) {
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        if (fcntl(descriptor, F_GETFD) < 0)
            (void)open("/dev/null", O_RDONLY | O_CLOEXEC);
}

int main(int argc, char **argv) {
    guard_standard_descriptors();
    SCOPED(settings) struct settings settings = {0};
    SCOPED(error) struct error *error = settings_parse(argc, argv, &settings);
    console_start("prof-collect", settings.line.quiet);
    int exit_status = error ? EXIT_COLLECTOR_FAILED : 0;
    if (!error && !settings.line.answered)
        error = session_run(&settings, &exit_status);
    if (error)
        console_error(error);
    return exit_status;
}
