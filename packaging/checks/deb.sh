# The life of the DEBs, in the clean system $1.
root=$1
. packaging/checks/common.sh
mount -t proc proc "$root/proc"

# stand_in NAME FIELD: a package with that line in its control file, and whatever is under $old/NAME.
old=$root/check/old
stand_in() {
    mkdir -p "$old/$1/DEBIAN"
    printf 'Package: %s\nVersion: 4.0.0\nArchitecture: all\nMaintainer: none\nDescription: none\n%s\n' \
        "$1" "$2" >"$old/$1/DEBIAN/control"
    dpkg-deb --build "$old/$1" "$old/$1.deb" >/dev/null
}

step "DEB: install"
says "Setting up apel-accounting" inside sh -c 'dpkg -i /check/1/apel-accounting_*.deb'
check_installed
check_example

step "DEB: upgrade"
make_old_site
says "upgrade of the database is due" inside sh -c 'dpkg -i /check/2/apel-accounting_*.deb'
check_upgraded

step "DEB: take the place of SSM's package"
mkdir -p "$old/apel-ssm/etc/apel" "$old/apel-ssm/usr/bin" "$old/apel-ssm/DEBIAN"
for file in etc/apel/sender.cfg etc/apel/client.cfg usr/bin/ssmsend; do
    echo "as shipped" >"$old/apel-ssm/$file"
done
printf '/etc/apel/%s.cfg\n' sender client >"$old/apel-ssm/DEBIAN/conffiles"
stand_in apel-ssm "Section: admin"
stand_in dependant "Depends: apel-ssm (>= 3.2.0)"
says "Setting up dependant" inside dpkg -i /check/old/apel-ssm.deb /check/old/dependant.deb
echo edited >"$root/etc/apel/client.cfg"
says "Removing apel-ssm" inside sh -c 'apt-get install -y /check/2/apel-accounting-compat_*.deb'
says "install ok installed" inside dpkg --status dependant
check_old_commands

step "DEB: purge"
says "Removing apel-accounting " inside dpkg --purge dependant apel-accounting-compat apel-accounting
check_removed
