# Advisories appear without any commit, and their database needs the network, so .ci/run leaves them to this.
name: advisories
on:
  pull_request:
    paths: [Cargo.lock, deny.toml]
  schedule:
    - cron: "17 4 * * *"
permissions:
  contents: read

jobs:
  advisories:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: EmbarkStudios/cargo-deny-action@v2
        with: {command: check advisories}
