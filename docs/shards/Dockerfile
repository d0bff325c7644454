# From the top of the repository, on Linux: scripts/dist && docker build -f docs/shards/Dockerfile -t herdsim .
# Alpine has the certificates for an HTTPS target, and the sh and tar that the recipe needs.
FROM alpine:3.22
COPY target/dist/herdsim /usr/local/bin/
ENTRYPOINT ["herdsim"]
