//! INFO's section on what the node has mounted: its volume and its credentials.

use super::{Report, fields};
use crate::engine::Engine;

pub fn node(cx: &Engine, out: &mut Report) {
    if let Ok(volume) = nix::sys::statvfs::statvfs(".") {
        let bytes = |blocks| u128::from(blocks) * u128::from(volume.fragment_size());
        fields! { out; volume_size: bytes(volume.blocks()), volume_free: bytes(volume.blocks_available()) }
    }
    fields! { out;
        credentials: cx.credentials_digest(),
        credentials_error: cx.credentials_fault().unwrap_or_default(),
    }
}
