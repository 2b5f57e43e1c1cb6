#!/bin/sh
# Writes .env in the current folder, with new secrets, unless there is one.
set -eu
[ ! -e .env ] || exit 0

secret() { od -An -N24 -tx1 /dev/urandom | tr -d ' \n'; }
zone=$(readlink /etc/localtime | sed 's|.*/zoneinfo/||')

umask 077
set -C # never overwrite
cat >.env <<END
# Secrets and settings of docker-compose.yml: see docs/stack.md.
ELASTIC_PASSWORD=$(secret)
KIBANA_PASSWORD=$(secret)
KIBANA_ENCRYPTION_KEY=$(secret)

# Event ids depend on these two, so settle them before the first start.
STACK_HOST=$(uname -n)
STACK_TIMEZONE=${zone:-UTC}

# Your own logs, in place of the examples:
#STACK_LOGS=/var/log/condor
END
echo "wrote .env"
