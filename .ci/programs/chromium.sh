from_debian chromium-headless-shell
