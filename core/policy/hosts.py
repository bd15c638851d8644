"""The hosts that a request goes to."""

import ipaddress
import re

from core.policy.shell.calls import Call
from core.policy.shell.options import Options, parse_options

# Flags that leave the choice of host to the address. A proxy, `--resolve` or a config file does not.
_FLAGS = {
    "curl": (
        "-sSfLiIvkgGNOJ46# -XHdFuAeomwbcDTrC= --silent --show-error --fail --fail-with-body --location "
        "--include --head --verbose --insecure --globoff --get --no-buffer --compressed --remote-name "
        "--http1.1 --http2 --no-progress-meter --progress-bar --create-dirs --retry-connrefused "
        "--retry-all-errors --tlsv1.2 --request= --header= --data= --data-raw= --data-binary= --json= "
        "--data-urlencode= --form= --user= --user-agent= --referer= --output= --max-time= --write-out= "
        "--connect-timeout= --cookie= --cookie-jar= --dump-header= --upload-file= --range= --retry= "
        "--retry-delay= --retry-max-time= --max-redirs= --url= --noproxy= --proto= --cacert= --output-dir="
    ),
    "wget": (
        "-qcSvN -OPTtUo= --quiet --continue --spider --server-response --no-verbose --no-check-certificate "
        "--show-progress --output-document= --directory-prefix= --timeout= --tries= --header= --post-data= "
        "--user-agent= --method="
    ),
}
_HOST_FIRST = {
    **dict.fromkeys(("nc", "ncat", "netcat"), "-wpsiq="),
    **dict.fromkeys(("ping", "ping6"), "-ciWwst="),
    **dict.fromkeys(("telnet", "ftp", "dig", "nslookup", "host", "whois", "traceroute", "aria2c"), ""),
    **dict.fromkeys(("http", "https", "xh"), "-ao="),
}
# A port needs a digit, or the scheme in `file:///a` would pass for a host.
_ADDRESS = r"(?ai)(?:https?://)?([a-z0-9_][\w.-]*|\[[0-9a-f:]+\])(?::[0-9]+)?(?:[/?#][^\\]*)?"


def host_of(address: str) -> str | None:
    """The host of a web address. None if programs could disagree on it, as with `a.example\\@b.example`."""
    match = re.fullmatch(_ADDRESS, address)
    return match[1].lower() if match else None


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def certain_hosts(call: Call) -> list[str] | None:
    """The hosts that `curl` or `wget` asks. None unless its text proves that it asks no other."""
    options = parse_options(call.args[1:], _FLAGS[call.program])
    hosts = [host_of(address) for address in _addresses(options)]
    if options.unlisted or None in hosts:
        return None
    return sorted({host for host in hosts if host})


def asks_another_host(call: Call) -> bool:
    """Whether it seems to make a request beyond loopback. A wrong guess leaves it without the network."""
    if call.program in _FLAGS:
        options = parse_options(call.args[1:], _FLAGS[call.program] + " -x= --proxy=")
        addresses = _addresses(options)
        if options.unlisted:
            # The value of an unknown flag looks like an operand.
            addresses = [each for each in addresses if "://" in each] or addresses
        addresses += [proxy.text for proxy in options.values("-x", "--proxy")]
    elif call.program in _HOST_FIRST:
        options = parse_options(call.args[1:], _HOST_FIRST[call.program])
        words = [arg.text for arg in options.operands if not re.fullmatch(r"[A-Z]+|\d+", arg.text)]
        addresses = words[:1]
    else:
        return False
    return not all(map(_seems_local, addresses))


def _addresses(options: Options) -> list[str]:
    return [arg.text for arg in (*options.operands, *options.values("--url"))]


def _seems_local(address: str) -> bool:
    authority = re.split("[/?#]", address.split("://", 1)[-1])[0].rpartition("@")[2]
    host = authority.partition("]")[0] if authority.startswith("[") else authority.partition(":")[0]
    return not host or is_loopback(host.lower())
