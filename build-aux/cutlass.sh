# shellcheck shell=bash
# Fetches the headers of NVIDIA's CUTLASS. Source it after shell.sh and packages.sh.

CUTLASS_VERSION=4.2.0.0
CUTLASS_SHA256=f9599ada45c7bcb6bf53f7d3f0a7d154183e53451c01bfa59eecd37dd4a693f6
CUTLASS=$PWD/build/cutlass-$CUTLASS_VERSION/include

# wants_cutlass CONFIGURE-OPTION...: whether that build would use the headers.
wants_cutlass() {
    local option architectures=90 nvcc=${NVCC:-nvcc}
    local path=${CUDA_HOME:+$CUDA_HOME/bin:}$PATH:/usr/local/cuda/bin
    for option; do
        case $option in
        --without-cuda | --with-cuda=no | --without-nccl | --disable-worker) return 1 ;;
        --without-cutlass | --with-cutlass=*) return 1 ;;
        --with-cuda-arch=?*) architectures=${option#*=} ;;
        --with-cuda=/*) path=${option#*=}/bin:$path ;;
        NVCC=*) nvcc=${option#*=} ;;
        esac
    done
    # It needs CUDA 12.3.
    [[ $architectures =~ (^|[^0-9])(90|100)($|[^0-9]) &&
        $(PATH=$path "$nvcc" --version 2>/dev/null) =~ release\ ([0-9]+)\.([0-9]+) ]] &&
        ((BASH_REMATCH[1] * 100 + BASH_REMATCH[2] >= 1203))
}

fetch_cutlass() {
    fetch_headers "$CUTLASS" cutlass_library/source/include nvidia-cutlass "$CUTLASS_VERSION" \
        "$CUTLASS_SHA256"
}
