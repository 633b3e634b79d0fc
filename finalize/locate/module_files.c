#include "finalize/locate/module_files.h"

void module_files_cleanup(struct module_files *files) {
    for (size_t i = 0; i < files->owned.count; i++)
        elf_file_destroy(files->owned.items[i]);
    for (size_t i = 0; i < files->rejections.count; i++) {
        free(files->rejections.items[i].path);
        free(files->rejections.items[i].reason);
    }
    companions_cleanup(&files->companions);
    array_cleanup(&files->owned);
    array_cleanup(&files->rejections);
    free(files->symbol_list);
    free(files->download_failure);
    *files = (struct module_files){0};
}
