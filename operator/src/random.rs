//! Passwords and identities.

/// In hex, which needs no quoting in a URL, a shell or a config file.
pub fn token<const BYTES: usize>() -> anyhow::Result<String> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).map_err(|error| anyhow::anyhow!("the system gave no random bytes: {error}"))?;
    Ok(hex::encode(bytes))
}

pub fn password() -> anyhow::Result<String> {
    token::<20>()
}
