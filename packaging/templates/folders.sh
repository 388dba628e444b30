# No package owns these. So they outlive it, and those that APEL made keep their owners.
for folder in /etc/apel /var/lib/apel /var/log/apel; do
    [ -e $folder ] || install -d -o apel -g apel -m 750 $folder
done
