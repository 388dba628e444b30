# The old packages take their empty folders with them.
{% include "folders.sh" %}
for folder in /var/spool/apel /run/apel; do
    [ -e $folder ] || install -d -o apel -g apel -m 755 $folder
done
