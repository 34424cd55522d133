# Programs that link this also need common/libbase.la.
noinst_LTLIBRARIES += common/rendezvous/libstore.la
common_rendezvous_libstore_la_SOURCES = \
	common/rendezvous/bytes.c common/rendezvous/bytes.h \
	common/rendezvous/client.c common/rendezvous/client.h \
	common/rendezvous/options.h \
	common/rendezvous/key_value.c common/rendezvous/key_value.h \
	common/rendezvous/membership.c common/rendezvous/membership.h \
	common/rendezvous/protocol.c common/rendezvous/protocol.h \
	common/rendezvous/server.c common/rendezvous/server.h \
	common/rendezvous/store.c common/rendezvous/store.h \
	common/rendezvous/system.c common/rendezvous/system.h
common_rendezvous_libstore_la_LIBADD = -lpthread

if HAVE_CMOCKA
check_PROGRAMS += tests/common/rendezvous/server.test tests/common/rendezvous/store.test
TESTS += tests/common/rendezvous/server.test tests/common/rendezvous/store.test
tests_common_rendezvous_server_test_SOURCES = tests/common/rendezvous/server.c
tests_common_rendezvous_server_test_LDADD = launcher/libstep.la \
	common/rendezvous/libstore.la $(cost_libraries) $(CMOCKA_LIBS)
tests_common_rendezvous_store_test_SOURCES = tests/common/rendezvous/store.c \
	tests/common/rendezvous/store_job.c tests/common/rendezvous/store_job.h
tests_common_rendezvous_store_test_LDADD = common/rendezvous/libstore.la common/libbase.la \
	$(CMOCKA_LIBS)
endif
