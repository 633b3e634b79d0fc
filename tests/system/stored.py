"""The annotations of a finalized result, as rows with named columns."""
import collections
import types

from naming import STRINGS, read_tables

# A name that ends with $ is a string. Columns after the last that is named are not read.
TABLES = {
    7: ("modules", "name$ path$ identity$ kind status symbols_from$ code_problem$"),
    8: ("functions", "name$ full_name$ module source_file$ line flags start_address"),
    12: ("locations", "address function source_file$ line inlined_into block"),
    13: ("stacks", "caller location"),
    14: ("stack_totals", "event thread stack samples"),
    16: ("sources", "path$ status problem$"),
    17: ("listings", "function source first_line last_line"),
    18: ("source_lines", "source line text$"),
    19: ("instructions", "location size text$"),
}
MISSING, UNCHECKED, MATCHING, DIFFERING = range(4)


class Stored:
    """Has a list of rows for each table."""

    def __init__(self, result):
        tables = read_tables(result / "final/profile")
        strings = tables[STRINGS]

        def text(at):
            return strings[at:strings.index(0, at)].decode(errors="surrogateescape")

        for number, (name, fields) in TABLES.items():
            setattr(self, name, [
                types.SimpleNamespace(**{field.rstrip("$"): text(value) if "$" in field else value
                                         for field, value in zip(fields.split(), row)})
                for row in tables[number]])

    def chain(self, row):
        """The locations of an address, the innermost first."""
        while row:
            yield self.locations[row]
            row = self.locations[row].inlined_into

    def names_at(self, row):
        return [self.functions[location.function].name for location in self.chain(row)]

    def annotated(self):
        return {self.functions[listing.function].name for listing in self.listings}

    def module(self, name):
        return next(module for module in self.modules if module.name == name)

    def code(self, function):
        """The instructions whose frames include a function, each with its innermost location."""
        return [types.SimpleNamespace(**vars(row), **vars(self.locations[row.location]))
                for row in self.instructions if function in self.names_at(row.location)]

    def listings_of(self, function):
        return [row for row in self.listings if self.functions[row.function].name == function]

    def source(self, function):
        return self.sources[self.listings_of(function)[0].source]

    def text(self, function):
        """The stored lines of a function's first listing."""
        listing = self.listings_of(function)[0]
        return [row.text for row in self.source_lines if row.source == listing.source
                and listing.first_line <= row.line <= listing.last_line]

    def samples(self, event=0):
        """How many each location has as the innermost frame."""
        counts = collections.Counter()
        for total in self.stack_totals:
            if total.event == event:
                counts[self.stacks[total.stack].location] += total.samples
        return counts
