/* The long tables of the page's data, column by column. Functions and frames keep the numbers of
 * their tuples, so some of their rows stand for nothing and are never referred to. */
#pragma once

#include "report/page/data_writer.h"

MUST_USE struct error *page_write_stacks(struct page_data *data);
