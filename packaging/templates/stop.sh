if [ -d /run/systemd/system ]; then
    systemctl disable --now {{ units }} || :
fi
