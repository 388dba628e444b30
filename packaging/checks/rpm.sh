# The life of the RPMs, under this host's rpm, in the clean Debian system $1.
root=$1
. packaging/checks/common.sh
mount -t proc proc "$root/proc"
in_root() { rpm --root "$root" --dbpath /var/lib/rpm "$@"; }

# stand_in NAME VERSION FIELDS FILE...: a package that has only that.
stand_in() {
    name=$1 version=$2 fields=$3
    shift 3
    {
        printf 'Name: %s\nVersion: %s\nRelease: 1\nSummary: none\nLicense: none\n' "$name" "$version"
        printf 'BuildArch: noarch\nAutoReqProv: no\n%s\n%%description\n%%install\n' "$fields"
        for file; do echo "echo as shipped | install -D -m 644 /dev/stdin %{buildroot}$file"; done
        echo %files
        for file; do echo "$file" | sed 's|^/etc|%config(noreplace) &|'; done
    } >"$root/check/$name.spec"
    rpmbuild --quiet -bb --define "_topdir $root/check/old" "$root/check/$name.spec"
    says "" in_root --install "$root/check/old/RPMS/noarch/$name-$version-1.noarch.rpm"
}

step "RPM: install, beside only those of EL9's packages that it may ask for"
stand_in el9 9 "Provides: /bin/sh, ca-certificates, coreutils, findutils, glibc = 2.34, libgcc
Provides: libstdc++, openssl, python3.11, python3.12, shadow-utils, tzdata, util-linux, zlib"
says "digests OK" rpm --checksig "$root"/check/1/*.rpm
says "python3.12" rpm --query --requires --package "$root"/check/1/apel-accounting-[0-9]*.rpm
[ -z "$(rpm --query --provides --package "$root"/check/1/*.rpm | grep -v '^\(config(\)\?apel-')" ] ||
    fail "it offers its bundled libraries to other packages"
says "" in_root --install "$root"/check/1/apel-accounting-[0-9]*.rpm
in_root --verify apel-accounting
check_installed

step "RPM: its binaries need no more than EL9 has"
binaries=$(find "$root/usr/lib/apel-accounting" -type f \( -name '*.so' -o -name '*.so.*' \))
for limit in GLIBC_2.34 GLIBCXX_3.4.29 CXXABI_1.3.13; do
    newest=$(readelf --dyn-syms --wide $binaries | grep ' UND ' | grep -o "@${limit%_*}_[0-9.]\+" |
        cut -c 2- | sort -V | tail -n 1)
    echo "$newest"
    [ "$(printf '%s\n' "$newest" $limit | sort -V | tail -n 1)" = $limit ] ||
        fail "a binary needs $newest, and EL9 has $limit"
done
for library in $(readelf --dynamic $binaries | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p' | sort -u); do
    case $library in
    ld-linux* | lib[cm].so.6 | libdl.so.2 | libpthread.so.0 | libresolv.so.2 | librt.so.1) ;;
    libgcc_s.so.1 | libstdc++.so.6 | libz.so.1) ;;
    *) echo "$binaries" | grep -qF "/$library" || fail "$library is neither bundled nor required" ;;
    esac
done

step "RPM: upgrade"
make_old_site
says "upgrade of the database is due" in_root --upgrade "$root"/check/2/apel-accounting-[0-9]*.rpm
[ ! -e "$root/usr/lib/apel-accounting/lib/python3.12" ] || fail "the old release has left files"
check_upgraded
check_example

step "RPM: take the place of APEL's and SSM's packages"
stand_in apel-lib 2.5.0 ""
stand_in apel-ssm 4.0.0 "" /usr/bin/ssmsend /etc/apel/sender.cfg
stand_in apel-parsers 2.5.0 "Requires: apel-lib >= 2.5.0" /usr/bin/apelparser /usr/share/apel/slurm_acc.sh
stand_in apel-client 2.5.0 "Requires: apel-ssm >= 3.2.0" /usr/bin/apelclient /etc/apel/client.cfg
stand_in dependant 1 "Requires: apel-client >= 1.8.0, apel-parsers >= 1.8.0, apel-ssm"
echo edited >"$root/etc/apel/client.cfg"
says "" in_root --upgrade "$root"/check/2/apel-accounting-compat-*.rpm
[ "$(in_root --query --all --queryformat '%{NAME}\n' | sort | xargs)" = \
    "apel-accounting apel-accounting-compat dependant el9" ] || fail "an old package is left"
says "as shipped" cat "$root/usr/share/apel/slurm_acc.sh"
check_old_commands

step "RPM: erase"
says "" in_root --erase dependant apel-accounting-compat apel-accounting
check_removed
