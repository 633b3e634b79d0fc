#include "report/page/data_writer.h"

#include "report/numbers.h"

void page_write_name(struct page_data *data, const char *key, const char *name) {
    data->scratch.size = 0;
    text_put_printable(&data->scratch, name);
    json_string(&data->json, key, buffer_text(&data->scratch));
}

struct error *page_write_numbered(struct page_data *data, const char *key, const char *text) {
    uint32_t number = 0;
    TRY(interner_add(&data->texts, bytes_of_text(text), &number));
    json_unsigned(&data->json, key, number);
    return NULL;
}

void page_write_address(struct page_data *data, const char *key, uint64_t address) {
    json_string(&data->json, key, exact_number(CELL_ADDRESS, number_cell(address)).text);
}

void page_data_cleanup(struct page_data *data) {
    interner_cleanup(&data->texts);
    buffer_cleanup(&data->scratch);
}
