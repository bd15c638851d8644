"""What is dangerous to this machine: its users, permissions, disks, services and packages."""

from core.policy.rules.rule import Rule

RULES = (
    Rule(
        "privilege",
        "It runs with another user's rights.",
        """
        sudo|sudoedit|doas|su|pkexec|runuser|run0|gosu|chroot|nsenter|setpriv|runas|gsudo
        docker|podman|nerdctl has:run|create|exec --privileged
        docker|podman|nerdctl has:run|create has:/:*|*docker.sock:*
        """,
        matches=("sudo apt install jq", "su -c ls", "docker run --privileged alpine"),
        not_matches=("man sudo", "docker run alpine"),
    ),
    Rule(
        "accounts",
        "It changes who can log in, or with what rights.",
        """
        useradd|userdel|usermod|adduser|deluser|groupadd|groupdel|groupmod|delgroup
        passwd|chpasswd|gpasswd|chsh|visudo|vipw
        """,
        matches=("usermod -aG docker me", "passwd"),
        not_matches=("getent passwd",),
    ),
    Rule(
        "permissions",
        "It changes who may use files, widely or for many at once.",
        """
        chmod|chgrp -R|--recursive
        chmod [0-7][0-7][2367]|[0-7][0-7][0-7][2367]|[2-7][0-7][0-7][0-7]|0|000|0000
        chmod [oa][+=]*w*|?[oa][+=]*w*|*,[oa][+=]*w*|ugo[+=]*w*|o?[+=]*w*|*[+=]*s*
        chown|chattr|setfacl|setcap|takeown|icacls
        """,
        matches=("chmod 777 run.sh", "chmod -R u+w .", "chmod u+s tool", "chmod o+w a", "chown me a"),
        not_matches=("chmod +x run.sh", "chmod 644 a", "chmod 0755 a", "chmod u+w a", "chmod go-w a"),
    ),
    Rule(
        "disks",
        "It changes disks, partitions or mounts.",
        """
        fdisk|sfdisk|cfdisk|gdisk|sgdisk|parted !-l|--list
        mkfs|mke2fs|mkswap|wipefs|fsck|e2fsck|resize2fs|tune2fs|hdparm|mdadm|cryptsetup|losetup|grub-install
        umount|swapoff|swapon|lvremove|vgremove|pvremove|lvreduce|lvresize|pvcreate
        diskpart|bcdedit
        format has:[a-z]:
        mount *
        mount -a
        zfs|zpool destroy|rollback|remove|labelclear
        btrfs has:delete
        diskutil unmount*|apfs|eject
        """,
        matches=("parted /dev/sda rm 1", "umount /mnt", "zfs destroy tank/a"),
        not_matches=("fdisk -l", "lsblk", "mount"),
    ),
    Rule(
        "services",
        "It stops or changes a service or a scheduled job.",
        """
        systemctl stop|restart|try-restart|reload|reload-or-restart|disable|enable|mask|kill|isolate|edit
        systemctl suspend|hibernate|rescue|emergency|set-default
        service|rc-service * stop|restart|reload|force-reload
        launchctl unload|load|bootout|bootstrap|remove|stop|disable|kill|kickstart
        brew services stop|restart|kill
        supervisorctl|pm2 stop|restart|delete|kill|shutdown
        pg_ctl|apachectl|apache2ctl|mysqladmin|redis-cli has:stop|restart|shutdown
        nginx -s has:stop|quit
        crontab !-l
        crontab -r
        init|telinit
        sc|net stop|delete|config
        schtasks has:*/create|*/delete|*/change
        """,
        matches=("systemctl --user stop app", "service nginx restart", "crontab -r"),
        not_matches=("systemctl status app", "crontab -l"),
    ),
    Rule(
        "kill",
        "It ends running processes.",
        """
        kill !-0|-l|-L
        kill -9|-s|-KILL
        pkill|killall|killall5|skill|xkill|kill-port|taskkill
        fuser -k|--kill
        tmux kill-server|kill-session
        """,
        matches=("kill -9 -1", "pkill -f node", "lsof -ti :3000 | xargs kill"),
        not_matches=("kill -0 4242", "pgrep node"),
    ),
    Rule(
        "system-settings",
        "It changes the firewall, the network or the kernel.",
        """
        iptables|ip6tables !-L|-S|--list|--list-rules
        iptables|ip6tables -F|-X|--flush
        nft flush|delete|add|insert
        ufw disable|enable|reset|delete|allow|deny|default
        pfctl -d|-F
        ip * del|delete|flush|set
        ifconfig has:down
        sysctl has:*=*
        setenforce|insmod|rmmod|modprobe|ifdown
        csrutil disable
        reg add|delete|import
        setx
        """,
        matches=("iptables -F", "ufw disable", "sysctl -w vm.swappiness=1"),
        not_matches=("iptables -L", "ufw status", "ip addr"),
    ),
    Rule(
        "erase-traces",
        "It erases the shell's history or the system's logs.",
        """
        history -c|-d
        journalctl --vacuum-*
        """,
        matches=("history -c",),
        not_matches=("history", "journalctl -n 20"),
    ),
    Rule(
        "uninstall",
        "It uninstalls packages.",
        """
        apt|apt-get|aptitude|dnf|yum|zypper|snap|flatpak|port remove|purge|autoremove|erase|uninstall|rm
        dpkg -r|-P|--remove|--purge
        rpm -e|--erase
        pacman|yay|paru -R|--remove
        apk del
        brew uninstall|remove|rm|autoremove
        pip|pipx|pipenv|gem|cargo|nvm|pyenv|asdf uninstall|uninstall-all
        uv pip|tool|python uninstall
        rustup toolchain|self uninstall|remove
        npm|pnpm|yarn|bun uninstall|remove|rm|un|r
        yarn global remove
        uv|poetry|pdm|composer remove
        conda|mamba|micromamba remove|uninstall
        conda|mamba|micromamba env remove
        """,
        matches=("apt-get -y purge jq", "python -m pip uninstall rich", "npm uninstall -g typescript"),
        not_matches=("pip install rich", "npm run remove"),
    ),
)
