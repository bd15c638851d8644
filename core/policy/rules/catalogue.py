"""Every rule that has examples, the gravest first."""

from core.policy.rules import dangerous, hardline, machine, remote

HARDLINE = hardline.RULES
DANGEROUS = (*dangerous.RULES, *remote.RULES, *machine.RULES)
