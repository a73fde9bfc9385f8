//! What a `russet` process is told by the process or the pod that starts it.

/// A variable that is set for a child which must not outlive its parent.
pub const SUPERVISED: &str = "RUSSET_SUPERVISED";
/// A variable that has the agent started again whenever it ends. It is not a flag, as a deployment may run an older
/// image than the operator's.
pub const KEEP_ALIVE: &str = "RUSSET_KEEP_ALIVE";

/// In a child: stop cleanly if the parent is killed, so that no server is left holding its port.
pub fn die_with_parent() {
    #[cfg(target_os = "linux")]
    if std::env::var_os(SUPERVISED).is_some() {
        rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::TERM)).ok();
    }
}
