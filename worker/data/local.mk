# Link with common/rendezvous/libstore.la and common/libbase.la.
noinst_LTLIBRARIES += worker/data/libdata.la
worker_data_libdata_la_SOURCES = \
	worker/data/bare_tokens.c \
	worker/data/chain.c worker/data/chain.h \
	worker/data/conversations.c worker/data/conversations.h \
	worker/data/dataset.c worker/data/dataset.h \
	worker/data/megatron.c \
	worker/data/order.c worker/data/order.h \
	worker/data/packing.c worker/data/packing.h \
	worker/data/prefetch.c worker/data/prefetch.h \
	worker/data/sources.c worker/data/sources.h \
	worker/data/token_cache.c worker/data/token_cache.h \
	worker/data/tokens.c worker/data/tokens.h \
	worker/data/vocabulary.c
worker_data_libdata_la_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS) $(XXHASH_CFLAGS)
worker_data_libdata_la_LIBADD = common/libdisk.la $(JANSSON_LIBS) $(XXHASH_LIBS)

tokenizedir = $(pkgdatadir)/pentad_tokenize
dist_tokenize_DATA = \
	worker/data/pentad_tokenize/__init__.py \
	worker/data/pentad_tokenize/chat.py \
	worker/data/pentad_tokenize/conversation.py \
	worker/data/pentad_tokenize/corpus.py \
	worker/data/pentad_tokenize/encoder.py \
	worker/data/pentad_tokenize/errors.py \
	worker/data/pentad_tokenize/main.py \
	worker/data/pentad_tokenize/output.py \
	worker/data/pentad_tokenize/template.py \
	worker/data/pentad_tokenize/vocabulary.py
bin_SCRIPTS += worker/data/pentad-tokenize
EXTRA_DIST += worker/data/tokenize_command.py
CLEANFILES += worker/data/pentad-tokenize
worker/data/pentad-tokenize: worker/data/tokenize_command.py $(dist_tokenize_DATA) Makefile
	$(AM_V_GEN)$(MKDIR_P) worker/data && \
	sum=$$(cd $(srcdir) && cat $(dist_tokenize_DATA) | cksum) && \
	sed -e 's/[@]VERSION@/$(VERSION)/' -e "s/[@]CHECKSUM@/$$sum/" -e 's|[@]bindir@|$(bindir)|' \
		-e 's|[@]pkgdatadir@|$(pkgdatadir)|' $< >$@ && chmod +x $@

worker_libtrainer_la_SOURCES += worker/data/batch.c worker/data/batch.h
