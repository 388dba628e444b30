[ ! -d {{ home }} ] || find {{ home }} -name __pycache__ -prune -exec rm -rf {} +
