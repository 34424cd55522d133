# PENTAD_CPU
# Finds what the worker's loader and cpu backend need. Only MPI is optional, because the cpu backend
# is also the reference that --self-test holds the others to.
AC_DEFUN([PENTAD_CPU], [
  AC_ARG_WITH([mpi],
    [AS_HELP_STRING([--without-mpi], [build the cpu backend for one rank only])],
    [], [with_mpi=check])
  have_mpi=no
  dnl Without the worker, MPI serves only the tests that launch an MPI program.
  AS_IF([test "$enable_worker" = yes || test "$with_mpi" != check], [PENTAD_CPU_MPI])
  AS_IF([test "$enable_worker" = yes], [
    PENTAD_CPU_COMPUTE
    PENTAD_SUMMARY([CPU backend], [OpenBLAS, OpenMP, MPI: $have_mpi])
  ])
  AM_CONDITIONAL([HAVE_MPI], [test "$have_mpi" = yes])
])

AC_DEFUN([PENTAD_CPU_COMPUTE], [
  AC_CHECK_LIB([dl], [dlopen], [AC_SUBST([LOADER_LIBS], [-ldl])])
  PKG_CHECK_MODULES([OPENBLAS], [openblas], [],
    [AC_MSG_ERROR([the worker needs OpenBLAS; install it, or use --disable-worker])])
  dnl Its header redefines a feature macro of config.h's, which -Werror forgives a system header.
  OPENBLAS_CFLAGS=$(AS_ECHO([" $OPENBLAS_CFLAGS"]) | sed 's| -I/usr/include/* | |; s| -I| -isystem |g')
  AC_OPENMP
  AS_IF([test "$enable_openmp" = no || test "$ac_cv_prog_c_openmp" = unsupported],
    [AC_MSG_ERROR([the worker needs OpenMP; use a compiler that has it, or --disable-worker])])

  AC_CACHE_CHECK([whether single functions can use AVX2 and AVX-512], [pentad_cv_x86_targets],
    [AC_LINK_IFELSE(
      [AC_LANG_PROGRAM(
        [[__attribute__((target("avx512f,avx2,fma"))) static int zero(void) { return 0; }]],
        [[return __builtin_cpu_supports("avx512f") ? zero() : 0;]])],
      [pentad_cv_x86_targets=yes], [pentad_cv_x86_targets=no])])
  AS_IF([test "$pentad_cv_x86_targets" = yes],
    [AC_DEFINE([HAVE_X86_TARGETS], [1], [Define if single functions can use AVX2 and AVX-512.])])
])

AC_DEFUN([PENTAD_CPU_MPI], [
  AS_IF([test "$with_mpi" != no],
    [PKG_CHECK_MODULES([MPI], [ompi-c], [have_mpi=yes], [have_mpi=no])])
  AS_IF([test "$have_mpi" = yes],
    [AC_DEFINE([HAVE_MPI], [1], [Define if the cpu backend has collectives.])],
    [test "$with_mpi" != no && test "$with_mpi" != check],
    [AC_MSG_ERROR([Open MPI was not found; add the directory of its ompi-c.pc to PKG_CONFIG_PATH, or set MPI_CFLAGS and MPI_LIBS])])
])
