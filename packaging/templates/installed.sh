{% include "folders.sh" %}
# The user apel may not write here, and would compile it all at every start.
{{ home }}/bin/python -I -m compileall -qq {{ home }}/lib || :
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    systemctl try-restart {{ daemons }} || :
fi
if [ -e /etc/apel/apel.cfg ] || [ -e /var/lib/apel/apel.db ]; then
    if [ -e /etc/apel/apel.cfg ]; then
        where="-c /etc/apel/apel.cfg"
    else
        where="--db /var/lib/apel/apel.db"
    fi
    status=0
    (cd / && runuser -u apel -- timeout 60 /usr/bin/apel upgrade --check $where) \
        >/dev/null 2>&1 || status=$?
    case $status in
    0) ;;
    3) echo "apel: an upgrade of the database is due. As apel, run: apel upgrade $where" ;;
    *) echo "apel: cannot tell if the database needs upgrading. Run: apel upgrade --check $where" ;;
    esac
elif [ -e /etc/apel/client.cfg ] || [ -e /etc/apel/parser.cfg ] || [ -e /etc/apel/db.cfg ]; then
    echo "apel: if APEL's files name a url under [db], run: apel upgrade --check --db URL"
fi
