# shellcheck shell=sh
# `real-mesos install`: builds everything into $REAL_MESOS_HOME. Safe to repeat.
set -eu
here=$(dirname "$(readlink -f "$0")")
home=$REAL_MESOS_HOME
package='mesos.scheduler===1.11.0.linux-x86_64'
sha256=84d7ee9af27e912636b139de40257df1ee4f56c201de6bba834278aa1e8fd64c
mesos=$home/lib/libmesos.so

fail() { echo "real-mesos install: $*" >&2; exit 1; }

apt_install() {
    missing=
    for name; do
        dpkg-query -W -f '${Status}' "$name" 2>/dev/null | grep -q 'ok installed' ||
            missing="$missing $name"
    done
    [ -n "$missing" ] || return 0
    apt="apt-get -qq -o DPkg::Lock::Timeout=300"
    $apt update || true # Older lists may still do; the next line decides.
    # shellcheck disable=SC2086 # It is a list of words.
    DEBIAN_FRONTEND=noninteractive $apt install -y --no-install-recommends $missing >/dev/null
}

# compile OUTPUT SOURCE [FLAG...], against Mesos. An old-style rpath
# (--disable-new-dtags) also applies to the libraries Mesos itself loads.
compile() {
    # shellcheck disable=SC2016 # The dynamic linker expands it.
    g++ -std=c++17 -O1 -Wall -fPIC -o "$@" -L"$home/lib" -lmesos -Wl,--allow-shlib-undefined \
        -Wl,--disable-new-dtags -Wl,-rpath,'$ORIGIN/../lib' -Wl,-rpath-link,"$home/lib"
}

finish() {
    echo "real-mesos: $1 in $home"
    # shellcheck source=tests/rigs/real-mesos/install-spark.sh
    [ -z "$want_spark" ] || . "$here/install-spark.sh"
    exit 0
}

[ "$(uname -m)" = x86_64 ] || fail "the Mesos package exists for x86_64 only"
mkdir -p "$home/lib" "$home/bin"
exec 9>"$home/lock"
flock 9

apt_install g++ binutils python3 zlib1g libsasl2-2 libsasl2-modules
want_spark=
for option; do
    case $option in
    --zookeeper) apt_install zookeeper ;;
    --spark) want_spark=yes ;;
    *) fail "unknown option $option" ;;
    esac
done

stamp=$(cd "$here" && cat install.sh launcher.cpp standins.py driver.h driver_pipe.cpp | sha256sum)
[ "$(cat "$home/stamp" 2>/dev/null)" != "$stamp" ] || finish "up to date"
rm -f "$home/stamp"
build=$(mktemp -d "$home/build.XXXXXX")
trap 'rm -rf "$build"' EXIT
cd "$build"

# 1. Mesos. The package is a plain tarball of an installed tree, so pip unpacks
# it and then gives up; --no-clean keeps what it unpacked. Recent pips reject
# the odd version string altogether, hence the second try with Debian's.
fetch() {
    TMPDIR=$build "$1" -m pip download --no-deps --no-clean "$package" >>pip.log 2>&1 || true
    found=$(find "$build" -name _scheduler.so | head -n 1)
    [ -n "$found" ]
}
verified() { echo "$sha256  $1" | sha256sum --check --status 2>/dev/null; }
if ! verified "$mesos"; then
    fetch python3 || { apt_install python3-pip && fetch /usr/bin/python3; } ||
        { cat pip.log >&2; fail "pip could not get $package"; }
    verified "$found" || fail "$package does not have the expected sha256"
    mv "$found" "$mesos"
fi

# 2. The libraries it was linked with in 2020, under the names it asks for.
nm -D --undefined-only "$mesos" | awk '{ print $2 }' >imports

# OpenSSL 1.0.2 is relinked from conda-forge's static archives, because Mesos
# wants Debian-style symbol versions that conda's shared libraries lack.
if [ ! -f "$home/openssl/lib/libssl.a" ]; then
    command -v micromamba >/dev/null || fail "micromamba is needed, for OpenSSL 1.0.2"
    rm -rf "$home/openssl"
    micromamba create -q -y -p "$home/openssl" -c conda-forge --no-deps openssl=1.0.2u >/dev/null
fi
for version in OPENSSL_1.0.0 OPENSSL_1.0.1 OPENSSL_1.0.2; do
    echo "$version { global: $(sed -n "s/@$version\$/;/p" imports) local: *; };"
done >openssl.map
gcc -shared -o "$home/lib/libcrypto.so.1.0.0" -Wl,-soname,libcrypto.so.1.0.0 \
    -Wl,--version-script=openssl.map -Wl,-Bsymbolic -Wl,-z,noexecstack \
    -Wl,--whole-archive "$home/openssl/lib/libssl.a" "$home/openssl/lib/libcrypto.a" \
    -Wl,--no-whole-archive

# stub SONAME REGEX [VERSION...]: a library whose functions abort when called.
stub() {
    soname=$1
    sed 's/@.*//' imports | grep -E "$2" | while read -r name; do
        echo "void $name(void) { __builtin_puts(\"stub called: $name\"); __builtin_abort(); }"
    done >stub.c
    shift 2
    for version; do echo "$version { global: *; };"; done >stub.map
    gcc -shared -fPIC -o "$home/lib/$soname" -Wl,-soname,"$soname" stub.c \
        ${1:+-Wl,--version-script=stub.map}
}
# libssl only has to name its versions: its code went into libcrypto above.
stub libssl.so.1.0.0 '^$' OPENSSL_1.0.0 OPENSSL_1.0.1 OPENSSL_1.0.2
# Unused here: curl (fetcher cache), svn and apr (log diffs), Python 2 (bindings).
stub libcurl.so.4 '^curl_' CURL_OPENSSL_3
stub libsvn_delta-1.so.1 '^svn_txdelta'
stub libsvn_subr-1.so.1 '^svn_(err|pool|str)'
stub libapr-1.so.0 '^(apr_|_?Py)'

# 3. The v0 driver, the launcher, and the programs that agents look for next to it.
compile "$home/bin/v0-driver" "$here/driver_pipe.cpp"
compile "$home/bin/launcher" "$here/launcher.cpp"
ln -sf launcher "$home/bin/mesos-containerizer"
for name in mesos-executor mesos-default-executor mesos-fetcher; do
    rm -f "$home/bin/$name"
    { echo '#!/usr/bin/python3 -IS'; cat "$here/standins.py"; } >"$home/bin/$name"
    chmod 755 "$home/bin/$name"
done

"$home/bin/launcher" descriptors mesos/v1/mesos.proto >/dev/null
echo "$stamp" >"$home/stamp"
finish installed
