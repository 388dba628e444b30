getent group apel >/dev/null || groupadd --system apel
getent passwd apel >/dev/null || useradd --system --gid apel --home-dir /var/lib/apel \
    --no-create-home --shell /usr/sbin/nologin --comment "apel accounting" apel
