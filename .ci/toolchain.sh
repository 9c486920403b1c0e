# Sourced from the repository's root by the scripts that need more than the host's toolchain.
# Where rustup cannot download, ../shared/bare-metal-env.sh and conda-forge stand in for it.

stand_in=../shared/bare-metal-env.sh

# Downloads stay in the checkout, so that a clean one never trusts what another run left behind.
tools=$PWD/target/tools
export BARE_METAL_DIR=$tools/bare-metal CONDA_PKGS_DIRS=$tools/packages

# from_conda_forge NAME FILE ARGUMENT...: installs into $tools/NAME, unless FILE is already in it.
from_conda_forge() (
    # Checks that run side by side may want the same package.
    mkdir -p "$tools"
    exec 3>"$tools/$1.lock"
    flock 3
    [ -e "$tools/$1/$2" ] && return
    rm -rf "${tools:?}/$1"
    micromamba create -y -q -p "$tools/$1" -c conda-forge "${@:3}"
)

# install_packages PACKAGE...: Debian or Ubuntu packages, unless they are there.
install_packages() {
    dpkg -s "$@" >/dev/null 2>&1 && return
    local as_root=
    [ "$(id -u)" = 0 ] || as_root=sudo
    # Checks run side by side, but apt cannot.
    mkdir -p "$tools"
    flock "$tools/apt.lock" $as_root apt-get update -qq
    flock "$tools/apt.lock" $as_root apt-get install -y -qq --no-install-recommends "$@"
}

# add_targets TARGET...: makes `cargo --target TARGET` work.
add_targets() {
    if [ -x "$stand_in" ]; then
        "$stand_in" "$@"
        . "$BARE_METAL_DIR/env.sh"
    else
        rustup target add "$@"
    fi
}

# add_rust_src: makes `cargo -Zbuild-std` work.
add_rust_src() {
    if [ -x "$stand_in" ]; then
        local version library=lib/rustlib/src/rust/library
        version=$(rustc -V | cut -d' ' -f2)
        from_conda_forge "rust-src-$version" "$library/Cargo.toml" --no-deps "rust-src=$version"
        export __CARGO_TESTS_ONLY_SRC_ROOT=$tools/rust-src-$version/$library
    else
        rustup component add rust-src
    fi
}

# cargo_of VERSION ARGUMENT...: runs the cargo of another release of Rust.
cargo_of() {
    local version=$1
    shift
    if [ -x "$stand_in" ]; then
        from_conda_forge "rust-$version" bin/cargo --no-deps \
            "rust=$version" "rust-std-$(rustc --print host-tuple)=$version"
        PATH=$tools/rust-$version/bin:$PATH cargo "$@"
    else
        rustup toolchain install --profile minimal "$version"
        rustup run "$version" cargo "$@"
    fi
}
