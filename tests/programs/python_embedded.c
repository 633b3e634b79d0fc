/* python_embedded SOURCE: runs that text in an embedded interpreter. */
#include <stddef.h>

/* As in Python.h, whose folder differs with the version. */
void Py_InitializeEx(int installs_signal_handlers);
int PyRun_SimpleStringFlags(const char *source, void *flags);

__attribute__((noinline)) static int run_plugin(const char *source) {
    return PyRun_SimpleStringFlags(source, NULL) != 0;
}

int main(int count, char **words) {
    Py_InitializeEx(0);
    return count != 2 || run_plugin(words[1]) ? 2 : 0;
}
