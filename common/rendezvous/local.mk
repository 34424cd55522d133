# Programs that link this also need common/libbase.la.
noinst_LTLIBRARIES += common/rendezvous/libstore.la
common_rendezvous_libstore_la_SOURCES = \
	common/rendezvous/client.c common/rendezvous/client.h \
	common/rendezvous/hub.c common/rendezvous/hub.h \
	common/rendezvous/link.c common/rendezvous/link.h \
	common/rendezvous/meeting.c common/rendezvous/meeting.h \
	common/rendezvous/parts.c common/rendezvous/parts.h \
	common/rendezvous/protocol.c common/rendezvous/protocol.h \
	common/rendezvous/heartbeat.h \
	common/rendezvous/membership.c common/rendezvous/membership.h \
	common/rendezvous/membership_end.c common/rendezvous/membership_heartbeat.c common/rendezvous/membership_state.h \
	common/rendezvous/server.c common/rendezvous/server.h \
	common/rendezvous/store.c common/rendezvous/store.h \
	common/rendezvous/system.c common/rendezvous/system.h \
	common/rendezvous/table.c common/rendezvous/table.h
common_rendezvous_libstore_la_LIBADD = -lpthread

if HAVE_CMOCKA
check_PROGRAMS += tests/common/store.test
TESTS += tests/common/store.test
tests_common_store_test_SOURCES = tests/common/store.c tests/common/store_job.c tests/common/store_job.h
tests_common_store_test_LDADD = common/rendezvous/libstore.la common/libbase.la $(CMOCKA_LIBS)
endif
