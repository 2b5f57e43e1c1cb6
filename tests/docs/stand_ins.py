"""What the manual's commands get in place of a real site's files, and the commands that cannot run here."""

PATHS = {
    "/var/log/condor": "examples/north/condor",
    "/var/lib/condor/spool/history*": "examples/north/condor/history*",
    "/var/lib/condor-ce/apel": "examples/north/apel",
    "/etc/apel/client.cfg": "examples/apel-config/client.cfg",
    "/etc/apel/parser.cfg": "examples/apel-config/parser.cfg",
    "/etc/logpipe/logpipe.toml": "examples/logpipe.toml",
    "/lsf/work/south/logdir/lsb.acct*": "examples/south/lsf/lsb.acct*",
    "/var/log/lsf/bjobs.log": "examples/south/lsf/bjobs.log",
    "/var/log/slurm-listings": "examples/north/slurm",
    "/var/log/hadoop-yarn": "examples/south/yarn",
}
"""Besides these, a path under /tmp/ is put in the test's own folder. Any other absolute path fails the test."""

OUTPUTS = {
    "condor_q -allusers -l": "examples/south/condor/condor_q-long.txt",
    "squeue -h -o %i|%T|%r": "tests/docs/squeue-no-header.txt",
}
"""For a command that is piped into logpipe."""

PLACEHOLDERS = {"SIGNATURE...": "f8a82825fcba8a97", "[DECISION]": None}
"""A cluster and a signature of the examples, and an argument that is left out."""

NOT_RUN = {
    "logpipe correlate --test-alert --notify mmosts://chat.example.org/TOKEN": "it would reach another host",
    "logpipe correlate --every 5m --notify mmosts://chat.example.org/TOKEN": "it would reach another host",
}
"""The text of each command that can only be parsed here, with the reason."""

REFUSED = {"logpipe search 'held staus:idle'": "did you mean job.status?"}
"""Shown for their error message."""
