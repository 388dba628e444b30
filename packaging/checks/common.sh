# What the checks of both kinds of package share. $root is the clean system.

fail() { echo "packaging/check: $*" >&2; exit 1; }
step() { echo "== $*"; }
inside() { chroot "$root" env -i PATH=/usr/sbin:/usr/bin LANG=C.UTF-8 "$@"; }
as_apel() { inside runuser -u apel -- "$@"; }

# says TEXT COMMAND...: it succeeds, and prints the text.
says() {
    wanted=$1
    shift
    said=$("$@" 2>&1) || fail "$* failed: $said"
    case $said in *"$wanted"*) ;; *) fail "$* did not say \"$wanted\", but: $said" ;; esac
}

check_installed() {
    step "its user, folders, units and pages"
    says ":/var/lib/apel:/usr/sbin/nologin" inside getent passwd apel
    for folder in /etc/apel /var/lib/apel /var/log/apel; do
        says "apel:apel 750" inside stat -c '%U:%G %a' $folder
    done
    [ -z "$(inside find /usr/lib/apel-accounting ! -type l \( ! -user root -o -perm /022 \))" ] ||
        fail "someone other than root may change the program"
    says "ExecStart=/usr/bin/apel run" cat "$root/usr/lib/systemd/system/apel.service"
    [ -z "$(find "$root/etc" "$root/usr/lib/systemd" -path '*.wants/apel*')" ] ||
        fail "a unit is enabled"
    says "/var/log/apel/apel.log" cat "$root/etc/logrotate.d/apel"
    says "_APEL_COMPLETE" inside bash -c '. /usr/share/bash-completion/completions/apel; type _apel_completion'
    says "apel-backup(1)" man -l "$root/usr/share/man/man1/apel.1.gz"
    says "--no-backup" man -l "$root/usr/share/man/man1/apel-upgrade.1.gz"
    says "GNU LESSER GENERAL PUBLIC LICENSE" cat "$root/usr/share/doc/apel-accounting/copyright"
}

check_example() {
    step "the example, as the user apel"
    as_apel cp -r /usr/share/apel-accounting/conf /var/lib/apel/example
    example="-c /var/lib/apel/example/example.cfg"
    printf '[rule:all]\nmatch = true\nvo = ruled\n' >>"$root/var/lib/apel/example/example.cfg"
    as_apel apel run $example
    says "ruled" as_apel apel report --by vo $example
    says "EXAMPLE-SITE" grep -rh Site "$root/var/lib/apel/example/example-spool"
    as_apel apel backup /var/lib/apel/example/copy.db $example
    # A command's libraries are imported only when it needs them.
    as_apel /usr/lib/apel-accounting/bin/python -I -B /check/imports.py
}

# Settings that have been edited, and a database that 3.0.0 wrote.
make_old_site() {
    printf '[db]\nurl = /var/lib/apel/apel.db\n' >"$root/etc/apel/apel.cfg"
    echo "# edited" >>"$root/etc/logrotate.d/apel"
    as_apel python3.11 -c 'import sqlite3
sqlite3.connect("/var/lib/apel/apel.db").executescript(open("/check/0001.sql").read())' ||
        fail "cannot load the old database"
}

check_upgraded() {
    says "# edited" cat "$root/etc/logrotate.d/apel"
    says ".backup" as_apel apel upgrade
    says "dorado" as_apel apel report --by vo
    kept=$(cd "$root" && cksum etc/apel/apel.cfg var/lib/apel/apel.db)
}

check_old_commands() {
    for command in apelparser apelclient ssmsend; do
        says "Usage: $command" inside $command --help
    done
    says "Usage: apeldbloader" inside python3.11 /usr/bin/apeldbloader --help
    says "edited" cat "$root/etc/apel/client.cfg"
    says "as shipped" cat "$root/etc/apel/sender.cfg"
}

check_removed() {
    [ "$(cd "$root" && cksum etc/apel/apel.cfg var/lib/apel/apel.db)" = "$kept" ] ||
        fail "the settings or the database are gone"
    says "edited" cat "$root/etc/apel/client.cfg"
    for path in usr/lib/apel-accounting usr/bin/apel usr/bin/apelparser; do
        [ ! -e "$root/$path" ] && [ ! -L "$root/$path" ] || fail "/$path is left"
    done
}
