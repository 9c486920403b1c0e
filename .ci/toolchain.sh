# Sourced from the repository's root by the scripts that need more than the host's toolchain.
# Where rustup cannot download, ../shared/bare-metal-env.sh and conda-forge stand in for it.

stand_in=../shared/bare-metal-env.sh
stand_in_dir=${BARE_METAL_DIR:-$HOME/.cache/bare-metal}

# install_packages PACKAGE...: Debian or Ubuntu packages, unless they are there.
install_packages() {
    dpkg -s "$@" >/dev/null 2>&1 && return
    local as_root=
    [ "$(id -u)" = 0 ] || as_root=sudo
    $as_root apt-get update -qq
    $as_root apt-get install -y -qq --no-install-recommends "$@"
}

# add_targets TARGET...: makes `cargo --target TARGET` work.
add_targets() {
    if [ -x "$stand_in" ]; then
        "$stand_in" "$@"
        . "$stand_in_dir/env.sh"
    else
        rustup target add "$@"
    fi
}

# add_rust_src: makes `cargo -Zbuild-std` work.
add_rust_src() {
    if [ -x "$stand_in" ]; then
        # It fetches the source with its first target.
        "$stand_in" thumbv7m-none-eabi
        __CARGO_TESTS_ONLY_SRC_ROOT=$stand_in_dir/$(rustc -V | cut -d' ' -f2)/src/lib/rustlib/src/rust/library
        export __CARGO_TESTS_ONLY_SRC_ROOT
    else
        rustup component add rust-src
    fi
}

# cargo_of VERSION ARGUMENT...: runs the cargo of another release of Rust.
cargo_of() {
    local version=$1
    shift
    if [ -x "$stand_in" ]; then
        local dir=$stand_in_dir/rust-$version
        [ -x "$dir/bin/cargo" ] || micromamba create -y -q -p "$dir" -c conda-forge --no-deps \
            "rust=$version" "rust-std-$(rustc --print host-tuple)=$version"
        PATH=$dir/bin:$PATH cargo "$@"
    else
        rustup toolchain install --profile minimal "$version"
        rustup run "$version" cargo "$@"
    fi
}
