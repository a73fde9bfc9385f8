//! Random names.

/// 40 random hexadecimal digits, as run, replication and node ids are.
pub fn random_id() -> String {
    let mut bytes = [0; 20];
    if getrandom::fill(&mut bytes).is_err() {
        fastrand::fill(&mut bytes);
    }
    hex::encode(bytes)
}
