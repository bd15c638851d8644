from_debian dunst dbus-daemon libglib2.0-bin xvfb
