# shellcheck shell=bash disable=SC2034
# What the scripts share. Sourced, not run.

set -euo pipefail

repo=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
dev_cache=${XDG_CACHE_HOME:-${HOME:-$repo/target}/.cache}/anyhip-dev

# Where scripts/setup puts NVIDIA's assembler.
nvcc_dir=$dev_cache/nvcc
ptxas=${PTXAS:-$nvcc_dir/nvidia/cuda_nvcc/bin/ptxas}

say() { printf '==> %s\n' "$*" >&2; }

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 2
}

# Prints the comment at the top of the running script.
usage() { sed -n '2,/^[^#]/s/^# \?//p' "$0"; }

as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        command -v sudo >/dev/null || die "run this as root, or install sudo: $*"
        sudo "$@"
    fi
}

# Whether all the packages named are installed, in $DPKG_ROOT if that is set.
installed() {
    local package
    for package; do
        [[ $(dpkg-query --admindir="${DPKG_ROOT:-}/var/lib/dpkg" -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || return 1
    done
}

apt_install=(env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends)

# Installs the packages named, unless all are there already.
need_packages() {
    installed "$@" && return
    command -v apt-get >/dev/null || die "this needs Debian or Ubuntu; elsewhere, install the equivalents of: $*"
    say "Installing $*"
    as_root apt-get update -qq
    as_root "${apt_install[@]}" "$@"
}

# Picks the newest LLVM library from the package names on standard input.
newest_libllvm() { grep -Ex 'libllvm[0-9]+(t64)?' | sort -V | tail -n 1; }

# Prints the directory that holds the release build.
release_dir() { (cd "$repo" && realpath -m "${CARGO_TARGET_DIR:-target}/release"); }

build_release() {
    say "Building anyhip"
    (cd "$repo" && cargo build --release)
}

# Compiles examples/hello.hip into the release directory.
build_hello() {
    say "Compiling examples/hello.hip with hipcc, for an AMD Instinct MI200"
    # hipcc goes through a shell and quotes badly, so it gets plain relative names.
    (cd "$(release_dir)" && cp "$repo/examples/hello.hip" . && hipcc --offload-arch=gfx90a hello.hip -o hello)
}
