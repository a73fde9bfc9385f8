# scripts/build-image fills dist/ with a static binary and the CA certificates, and then builds this.
FROM scratch
COPY dist/ /
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["russet"]
