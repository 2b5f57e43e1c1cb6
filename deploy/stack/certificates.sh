#!/usr/bin/env bash
# Usage: certificates.sh CA_FOLDER TLS_FOLDER
# Makes an authority, and Elasticsearch's certificate from it, unless both are there. The authority's key is not kept,
# so nothing else can ever be signed with it.
set -euo pipefail
ca=$1 tls=$2

if [ -s "$ca/ca.crt" ] && [ -s "$tls/elasticsearch.crt" ] && [ -s "$tls/elasticsearch.key" ]; then
    echo "kept the certificates"
    exit
fi

# ca.crt goes first and comes last, so that a run that is cut short never leaves a set that looks whole.
rm -f "$ca/ca.crt"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
elasticsearch-certutil ca --silent --pem --days 3650 --out "$work/ca.zip"
unzip -q "$work/ca.zip" -d "$work"
elasticsearch-certutil cert --silent --pem --days 3650 --out "$work/node.zip" \
    --ca-cert "$work/ca/ca.crt" --ca-key "$work/ca/ca.key" \
    --name elasticsearch --dns elasticsearch,localhost --ip 127.0.0.1
unzip -q "$work/node.zip" -d "$work"

# Elasticsearch runs as 1000:0, and reads these through the group.
install -m 640 "$work"/elasticsearch/elasticsearch.{key,crt} "$tls"
install -m 644 "$work/ca/ca.crt" "$ca"
echo "made the certificates"
