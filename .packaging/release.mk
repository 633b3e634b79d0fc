# Installing, the source tarball and the Debian packages. The GNUmakefile includes this.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
MANDIR ?= $(PREFIX)/share/man
DOCDIR ?= $(PREFIX)/share/doc/prof
COMPLETIONDIR ?= $(PREFIX)/share/bash-completion/completions
INSTALL ?= install

VERSION := $(shell sed -n 's/.*PROF_VERSION "\(.*\)"/\1/p' format/support/version.h)
MANUAL := $(wildcard docs/*.md docs/*.png)
DISTRIBUTED := $(PARTS) docs tests GNUmakefile README.md .ci .packaging .clang-format .clang-tidy \
	.flake8 .gitignore
# The date of every file in a tarball or package, so that the same sources give the same bytes.
SOURCE_DATE_EPOCH ?= $(shell git log -1 --format=%ct 2>/dev/null || date -r GNUmakefile +%s)

.PHONY: install install-manual uninstall dist deb

install: $(addprefix install-,$(notdir $(PROGRAMS))) install-manual

install-prof-%: $(BUILD)/bin/prof-%
	$(INSTALL) -D -m 755 $< '$(DESTDIR)$(BINDIR)/prof-$*'
	$(INSTALL) -D -m 644 docs/man/prof-$*.1 '$(DESTDIR)$(MANDIR)/man1/prof-$*.1'
	$(INSTALL) -D -m 644 .packaging/completion.bash '$(DESTDIR)$(COMPLETIONDIR)/prof-$*'

install-manual:
	$(INSTALL) -D -m 644 README.md '$(DESTDIR)$(DOCDIR)/README.md'
	$(INSTALL) -D -m 644 -t '$(DESTDIR)$(DOCDIR)/docs' $(MANUAL)

uninstall:
	rm -f $(foreach name,$(notdir $(PROGRAMS)),'$(DESTDIR)$(BINDIR)/$(name)' \
		'$(DESTDIR)$(MANDIR)/man1/$(name).1' '$(DESTDIR)$(COMPLETIONDIR)/$(name)')
	rm -f $(foreach page,README.md $(MANUAL),'$(DESTDIR)$(DOCDIR)/$(page)')
	-rmdir '$(DESTDIR)$(DOCDIR)/docs' '$(DESTDIR)$(DOCDIR)'

dist:
	@mkdir -p $(BUILD)
	tar -c -I 'gzip -9n' -f $(BUILD)/prof-$(VERSION).tar.gz --sort=name --owner=0 --group=0 \
		--numeric-owner --mode=u=rwX,go=rX --mtime=@$(SOURCE_DATE_EPOCH) --exclude=__pycache__ \
		--transform='s,^,prof-$(VERSION)/,S' $(DISTRIBUTED)

deb: $(BUILD)/prof-collect.deb-root $(BUILD)/prof.deb-root
	@for root in $^; do \
		SOURCE_DATE_EPOCH=$(SOURCE_DATE_EPOCH) .packaging/deb.sh $$root $(VERSION) || exit; \
	done

$(BUILD)/prof-collect.deb-root: CONTENTS = install-prof-collect
$(BUILD)/prof.deb-root: CONTENTS = install-prof-finalize install-prof-report install-manual
$(BUILD)/%.deb-root: $(PROGRAMS)
	@rm -rf $@
	@$(MAKE) -s DESTDIR=$@ PREFIX=/usr $(CONTENTS)
