#!/usr/bin/env bats
# When quickstart fetches cudnn-frontend's headers, and what it accepts. Nothing here uses a network.

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    source "$PENTAD_SRCDIR/build-aux/shell.sh"
    source "$PENTAD_SRCDIR/build-aux/cudnn-frontend.sh"
}

@test "the headers are fetched only for a build that would use them" {
    wants_cudnn_frontend NVCC=true
    wants_cudnn_frontend NVCC=false --with-cudnn=/opt/cudnn
    for option in NVCC=false --without-cuda --without-cudnn --disable-worker --with-cudnn-frontend=/x; do
        run wants_cudnn_frontend NVCC=true "$option"
        [[ $status == 1 ]]
    done
}

@test "so are CUTLASS's, which serve sm_90 and sm_100 from CUDA 12.3 on" {
    source "$PENTAD_SRCDIR/build-aux/cutlass.sh"
    for release in 12.2 13.0; do
        printf '#!/bin/sh\necho "Cuda compilation tools, release %s, V"\n' "$release" >"nvcc-$release"
        chmod +x "nvcc-$release"
    done
    wants_cutlass NVCC=./nvcc-13.0
    wants_cutlass NVCC=./nvcc-13.0 --with-cuda-arch=80 --with-cuda-arch=80,sm_100
    for option in NVCC=./nvcc-12.2 NVCC=false --with-cuda-arch=80,120 --without-cutlass --with-cutlass=/x; do
        run wants_cutlass NVCC=./nvcc-13.0 "$option"
        [[ $status == 1 ]]
    done
}

@test "a wheel with another checksum is refused, and leaves nothing behind" {
    python3 -c 'import ensurepip' || skip "Python has no venv"
    # shellcheck disable=SC2317 # fetch_cudnn_frontend calls it
    install_packages() { :; }
    mkdir include && touch include/cudnn_frontend.h
    python3 -m zipfile --create "nvidia_cudnn_frontend-$CUDNN_FRONTEND_VERSION-py3-none-any.whl" include
    PIP_NO_INDEX=1 PIP_FIND_LINKS=$PWD run fetch_cudnn_frontend
    [[ $status != 0 && $output == *"$CUDNN_FRONTEND_SHA256"*Got* ]]
    [[ $(ls build) == log ]]
}
